//! One model call, in the terms that all the APIs share.

use http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};

use super::behaviour::Tokens;
use super::output::Refusal;
use super::schema::example;
use super::state::State;

/// Every reply's creation time, fixed so that runs repeat.
pub(super) const CREATED: u64 = 1_767_225_600;

pub(super) struct Call<'a> {
    pub(super) request: &'a Value,
    pub(super) model: &'a str,
    pub(super) id: String,
    pub(super) tokens: Tokens,
    word: &'static str,
}

pub(super) struct Tool<'a> {
    pub(super) name: &'a str,
    pub(super) schema: &'a Value,
}

pub(super) enum Content<'a> {
    Text(String),
    ToolCall { name: &'a str, arguments: Value },
}

impl<'a> Call<'a> {
    /// Takes the model's time, then fails as it would or draws its answer.
    pub(super) async fn make(
        state: &State,
        request: &'a Value,
        prompt_field: &str,
    ) -> Result<Self, Refusal> {
        let required = |field: &str| Refusal::bad_request(format!("`{field}` is required"));
        let model = request["model"].as_str().ok_or_else(|| required("model"))?;
        let prompt = request.get(prompt_field).ok_or_else(|| required(prompt_field))?;
        let exact =
            request.get("mock_usage").map(|usage| exact_tokens(usage, model)).transpose()?;
        let behaviour = state.behaviour(model);
        if !behaviour.latency.is_zero() {
            tokio::time::sleep(behaviour.latency).await;
        }
        let prompt = prompt.to_string();
        let draw = behaviour.draw(model, &prompt);
        if draw.fails {
            return Err(Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, "synthetic failure"));
        }
        let tokens = exact.or(state.cache.count(request, &prompt)?).unwrap_or(draw.tokens);
        Ok(Self { request, model, id: state.new_id(), tokens, word: draw.word })
    }

    pub(super) fn is_streamed(&self) -> bool {
        self.request["stream"] == true
    }

    /// The answer as plain text, or as JSON if `format` asks for it.
    pub(super) fn text(&self, format: &Value) -> String {
        match format["type"].as_str() {
            Some("json_schema") => {
                let schema = &format.get("json_schema").unwrap_or(format)["schema"];
                example(schema, self.word).to_string()
            }
            Some("json_object") => json!({"answer": self.word}).to_string(),
            _ => self.word.into(),
        }
    }

    /// A call to the chosen tool, or to the first unless a tool has just answered; else text.
    pub(super) fn content(
        &self,
        read_tool: impl Fn(&'a Value) -> Option<Tool<'a>>,
        follows_tool_result: bool,
        format: &Value,
    ) -> Content<'a> {
        let choice = &self.request["tool_choice"];
        let mut tools = items(&self.request["tools"]).iter().filter_map(read_tool);
        let chosen = choice.get("function").unwrap_or(choice)["name"].as_str();
        let tool = match (chosen, choice.get("type").unwrap_or(choice).as_str()) {
            (Some(name), _) => tools.find(|tool| tool.name == name),
            (None, Some("required" | "any")) => tools.next(),
            (None, Some("none")) => None,
            (None, _) => tools.next().filter(|_| !follows_tool_result),
        };
        let Some(Tool { name, schema }) = tool else { return Content::Text(self.text(format)) };
        let arguments = Some(example(schema, self.word)).filter(Value::is_object);
        Content::ToolCall { name, arguments: arguments.unwrap_or_else(|| json!({})) }
    }
}

fn exact_tokens(mock_usage: &Value, model: &str) -> Result<Tokens, Refusal> {
    let refuse = |why: &str| Refusal::bad_request(format!("`mock_usage` of `{model}`: {why}"));
    let entry = mock_usage.get(model).ok_or_else(|| refuse("not given"))?;
    let tokens = Tokens::deserialize(entry).map_err(|error| refuse(&error.to_string()))?;
    if tokens.cached > tokens.input || tokens.reasoning > tokens.output {
        return Err(refuse("`cached` is part of `input`, and `reasoning` of `output`"));
    }
    Ok(tokens)
}

/// Empty for anything but an array.
pub(super) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// `Null` for anything but an array with items.
pub(super) fn last(list: &Value) -> &Value {
    items(list).last().unwrap_or(&Value::Null)
}
