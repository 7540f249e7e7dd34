//! A conversation and its parameters reach the provider in a form that it takes.

use serde_json::{Value, json};

use crate::harness::*;

fn roles(request: &Value) -> Vec<&str> {
    request["messages"].as_array().unwrap().iter().map(|it| it["role"].as_str().unwrap()).collect()
}

#[test]
fn parallel_calls_share_a_message_and_their_results_follow_it() {
    let call = |id| json!({"type": "function_call", "call_id": id, "name": "f", "arguments": "{}"});
    let result = |id| json!({"type": "function_call_output", "call_id": id, "output": id});
    let aside = json!({"role": "developer", "content": "Approved."});
    let input = json!([{"role": "user", "content": "Go."}, call("a"), call("b"), result("a"), aside, result("b")]);
    let request = asking(Responses, json!({"instructions": "Be brief.", "input": input}));

    let chat = sent(Responses, &request, Chat);
    assert_eq!(roles(&chat), ["system", "user", "assistant", "tool", "tool", "system"]);
    assert_eq!(chat["messages"][2]["tool_calls"].as_array().unwrap().len(), 2);
    assert_eq!(roles(&sent_to(Responses, &request, Chat, "mistral/m"))[5], "user");

    let messages = sent(Responses, &request, Messages);
    assert_eq!(roles(&messages), ["user", "assistant", "user"]);
    assert_eq!(messages["system"], json!([{"type": "text", "text": "Be brief."}]));
    let last = &messages["messages"][2]["content"];
    assert_eq!(
        json!([last[0]["tool_use_id"], last[1]["tool_use_id"], last[2]["text"]]),
        json!(["a", "b", "Approved."])
    );
}

#[test]
fn messages_gets_no_empty_text() {
    let call = json!({"id": "a", "function": {"name": "f", "arguments": ""}});
    let turns = json!([
        {"role": "system", "content": ""},
        {"role": "user", "content": [{"type": "text", "text": " \n"}, {"type": "text", "text": "Go."}]},
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "a", "content": ""},
    ]);
    let messages = sent(Chat, &asking(Chat, json!({"messages": turns})), Messages);
    assert!(messages["system"].is_null());
    assert_eq!(
        messages["messages"],
        json!([
            {"role": "user", "content": [{"type": "text", "text": "Go."}]},
            {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "f", "input": {}}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a"}]},
        ])
    );
}

#[test]
fn ids_and_names_keep_to_the_provider_s_rules_and_are_mapped_back() {
    let fits = |text: &Value, most| {
        let text = text.as_str().unwrap();
        text.len() <= most
            && text.bytes().all(|it| it.is_ascii_alphanumeric() || b"_-".contains(&it))
    };
    let name = format!("mcp.{}.search", "server".repeat(20));
    let round = |id: &str| {
        let call = json!({"id": id, "function": {"name": name, "arguments": "{}"}});
        [
            json!({"role": "assistant", "tool_calls": [call]}),
            json!({"role": "tool", "tool_call_id": id, "content": "ok"}),
        ]
    };
    let (tools, turns) = (
        json!([{"type": "function", "function": {"name": name}}]),
        [round("f.x:0"), round("f.x:0")],
    );
    let request = asking(Chat, json!({"tools": tools, "messages": turns.concat()}));
    let messages = sent(Chat, &request, Messages);
    let [call, result, again] = [0, 1, 2].map(|at| &messages["messages"][at]["content"][0]);
    assert!(
        fits(&call["id"], 40) && call["id"] == result["tool_use_id"] && call["id"] != again["id"]
    );
    assert!(fits(&call["name"], 64) && call["name"] == messages["tools"][0]["name"]);
    let reply =
        whole(Chat, &request, Messages, &json!({"content": [call], "stop_reason": "tool_use"}));
    assert_eq!(reply["choices"][0]["message"]["tool_calls"][0]["function"]["name"], name);

    let reply = json!({"choices": [{"message": round("f.x:0")[0]}]});
    let reply = whole(Messages, &asking(Messages, json!({})), Chat, &reply);
    assert!(fits(&reply["content"][0]["id"], 64));
    assert_eq!(
        sent(Messages, &next_turn(Messages, &reply), Chat)["messages"][1]["tool_calls"][0]["id"],
        "f.x:0"
    );
}

#[test]
fn an_image_in_a_tool_s_result_stays_an_image() {
    let image = json!({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}});
    let turns = json!([
        {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "f", "input": {}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": [image]}]},
    ]);
    let (request, url) =
        (asking(Messages, json!({"messages": turns})), "data:image/png;base64,AAAA");
    let chat = sent(Messages, &request, Chat);
    assert_eq!(roles(&chat), ["assistant", "tool", "user"]);
    assert_eq!(
        chat["messages"][2]["content"],
        json!([{"type": "image_url", "image_url": {"url": url}}])
    );
    assert_eq!(chat.to_string().matches("AAAA").count(), 1);
    let responses = sent(Messages, &request, Responses);
    assert_eq!(responses["input"][1]["output"][0]["image_url"], url);
    let back = sent(Responses, &responses, Messages);
    assert_eq!(back["messages"], turns);
}

#[test]
fn free_form_and_namespaced_tools_come_back_as_the_client_offered_them() {
    let within = json!([{"type": "custom", "name": "patch"}, {"type": "function", "name": "read"}]);
    let request = asking(
        Responses,
        json!({"tools": [{"type": "namespace", "name": "files", "tools": within}]}),
    );
    let tools = sent(Responses, &request, Messages)["tools"].take();
    assert_eq!(tools[0]["input_schema"]["required"], json!(["input"]));
    let content = json!([
        {"type": "tool_use", "id": "a", "name": tools[0]["name"], "input": {"input": "+ \"x\"\n"}},
        {"type": "tool_use", "id": "b", "name": tools[1]["name"], "input": {}},
    ]);
    let reply = whole(Responses, &request, Messages, &json!({"content": content}));
    let seen = |it: &Value| json!([it["type"], it["namespace"], it["name"], it["input"]]);
    assert_eq!(
        seen(&reply["output"][0]),
        json!(["custom_tool_call", "files", "patch", "+ \"x\"\n"])
    );
    assert_eq!(seen(&reply["output"][1]), json!(["function_call", "files", "read", null]));
    let mut follow_up = next_turn(Responses, &reply);
    follow_up["tools"] = request["tools"].clone();
    assert_eq!(sent(Responses, &follow_up, Messages)["messages"][1]["content"], content);
}

#[test]
fn a_deferred_tool_is_offered_once_it_is_loaded() {
    let tools = json!([{"name": "search"}, {"name": "late", "defer_loading": true}]);
    let offered = |more: Value| {
        let turns = json!([{"role": "user", "content": [{"type": "text", "text": "Go."}, more]}]);
        let request = asking(Messages, json!({"tools": tools, "messages": turns}));
        sent(Messages, &request, Responses)["tools"].as_array().unwrap().len()
    };
    assert_eq!(offered(json!({"type": "text", "text": "Now."})), 1);
    assert_eq!(offered(json!({"type": "tool_reference", "tool_name": "late"})), 2);
}

#[test]
fn a_schema_for_the_answer_is_carried_in_every_direction() {
    let schema = json!({"type": "object", "properties": {"a": {}}, "required": ["a"], "additionalProperties": false});
    let named = json!({"name": "response", "schema": schema, "strict": true});
    let field = |api| match api {
        Chat => ("response_format", json!({"type": "json_schema", "json_schema": named})),
        Responses => (
            "text",
            json!({"format": {"type": "json_schema", "name": "response", "schema": schema, "strict": true}}),
        ),
        _ => ("output_config", json!({"format": {"type": "json_schema", "schema": schema}})),
    };
    for (from, to) in directions() {
        let ((name, asked), (twin, wanted)) = (field(from), field(to));
        assert_eq!(
            sent(from, &asking(from, json!({name: asked})), to)[twin],
            wanted,
            "{from} to {to}"
        );
    }
    let any_object = asking(Chat, json!({"response_format": {"type": "json_object"}}));
    assert!(fit(Chat, &any_object, Messages, "p/m").unwrap_err().starts_with("`response_format`"));
}
