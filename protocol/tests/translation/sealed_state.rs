//! Sealed state returns to the provider that made it, and reaches no other.

use holdgate_protocol::sealed::{Seal, with_seals};
use serde_json::{Value, json};

use crate::harness::*;

#[test]
fn translated_state_goes_back_only_to_its_maker_in_its_own_api() {
    for (client, maker) in directions() {
        let reply = whole(client, &asking(client, json!({})), maker, &sample(maker).0);
        assert!(!reply.to_string().contains("SEALED"));
        let request = next_turn(client, &reply);
        for (api, target) in APIS.into_iter().flat_map(|api| [(api, "p/m"), (api, "other/m")]) {
            let sent = sent_to(client, &request, api, target).to_string();
            let case = format!("{client}, made in {maker}, to {target} in {api}: {sent}");
            assert_eq!(sent.contains("SEALED"), (api, target) == (maker, "p/m"), "{case}");
            assert!(!sent.contains("hgs1") && sent.contains("find"), "{case}");
        }
    }
}

#[test]
fn state_that_is_not_translated_gets_a_seal_and_loses_it_on_the_way_back() {
    for api in APIS {
        let ((reply, events), seal) = (sample(api), Seal::new("p", api));
        let stream =
            String::from_utf8(with_seals(api, wire(&events).as_bytes(), seal).unwrap()).unwrap();
        assert!(stream.contains("SEALED") && !stream.contains("\"SEALED"), "{stream}");
        let sealed = with_seals(api, reply.to_string().as_bytes(), seal).unwrap();
        let request = next_turn(api, &serde_json::from_slice(&sealed).unwrap());
        assert_eq!(sent(api, &request, api), next_turn(api, &reply));
        let elsewhere = sent_to(api, &request, api, "other/m").to_string();
        // OpenAI would look for the reasoning that belongs to an item with an id.
        assert!(!elsewhere.contains("SEALED") && !elsewhere.contains("fc_1"), "{elsewhere}");
    }
}

#[test]
fn a_signature_among_a_tool_s_arguments_is_left_alone() {
    let input = json!({"type": "thinking", "signature": "Ada"});
    let reply = json!({"content": [{"type": "tool_use", "input": input}]});
    assert_eq!(with_seals(Messages, reply.to_string().as_bytes(), Seal::new("p", Messages)), None);
}

#[test]
fn a_tool_loop_that_has_lost_its_thinking_goes_on_without_a_budget() {
    let reply = whole(Messages, &asking(Messages, json!({})), Responses, &sample(Responses).0);
    let mut request = next_turn(Messages, &reply);
    request["thinking"] = json!({"type": "enabled", "budget_tokens": 2000});
    assert_eq!(sent_to(Messages, &request, Messages, "other/m")["thinking"], Value::Null);
}
