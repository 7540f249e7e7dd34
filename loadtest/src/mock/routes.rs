//! Sends each request to the API that answers it.

use std::sync::Arc;

use http::{Request, StatusCode};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use percent_encoding::percent_decode_str;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::bill::BillFormat;
use super::call::{CREATED, Call};
use super::output::{HttpReply, Output, Refusal};
use super::pace::Pace;
use super::state::State;
use super::{chat, embeddings, messages, responses};

const MAX_BODY_BYTES: usize = 128 << 20;

#[derive(Clone, Copy)]
enum Api {
    Chat,
    Completions,
    Embeddings,
    Messages,
    Responses,
}

pub(super) async fn answer(state: &Arc<State>, request: Request<Incoming>) -> HttpReply {
    let is_anthropic = request.uri().path().starts_with("/v1/messages");
    route(state, request).await.unwrap_or_else(|refusal| refusal.into_reply(is_anthropic))
}

async fn route(state: &Arc<State>, request: Request<Incoming>) -> Result<HttpReply, Refusal> {
    let (head, body) = request.into_parts();
    let body = Limited::new(body, MAX_BODY_BYTES).collect().await;
    let body = body.map_err(|error| Refusal::bad_request(error.to_string()))?.to_bytes();
    let path = percent_decode_str(head.uri.path()).decode_utf8_lossy();
    let missing = || Refusal::new(StatusCode::NOT_FOUND, format!("no {} {path}", head.method));
    // The last segment keeps its slashes, as model names have them.
    let segments: Vec<&str> = path.splitn(4, '/').skip(1).collect();
    let value = match (head.method.as_str(), &segments[..]) {
        ("POST", ["v1", rest @ ..]) => {
            let api = match rest {
                ["chat", "completions"] => Api::Chat,
                ["completions"] => Api::Completions,
                ["embeddings"] => Api::Embeddings,
                ["messages"] => Api::Messages,
                ["responses"] => Api::Responses,
                _ => return Err(missing()),
            };
            state.remember_call(head.headers, body.clone());
            return call_model(state, api, &parse(&body)?).await;
        }
        ("GET", ["v1", "responses", id]) => responses::stored(state, id)?,
        ("GET", ["v1", "models"]) => {
            let data: Value = state.model_names().iter().map(|name| model(name)).collect();
            json!({"object": "list", "data": data, "has_more": false})
        }
        ("GET", ["v1", "models", name]) => model(name),
        ("GET", ["v1", "organization", "costs"]) => {
            state.account.cost_page(BillFormat::OpenAiApi, &head)?
        }
        ("GET", ["v1", "organizations", "cost_report"]) => {
            state.account.cost_page(BillFormat::AnthropicCostReport, &head)?
        }
        ("GET", ["v1", "organizations", "analytics/cost"]) => {
            state.account.cost_page(BillFormat::AnthropicAnalytics, &head)?
        }
        ("GET", ["mock", "totals"]) => json!(state.totals()),
        ("GET", ["mock", "last"]) => state.last_call().ok_or_else(missing)?,
        ("PUT", ["mock", "models", name]) => {
            state.set_behaviour(name, parse(&body)?);
            model(name)
        }
        _ => return Err(missing()),
    };
    Ok(Output::Json(value).into_reply())
}

async fn call_model(state: &Arc<State>, api: Api, request: &Value) -> Result<HttpReply, Refusal> {
    let prompt_field = match api {
        Api::Chat | Api::Messages => "messages",
        Api::Completions => "prompt",
        Api::Embeddings => "input",
        Api::Responses => responses::check_previous(state, request).map(|()| "input")?,
    };
    let pace = Pace::asked_by(request)?;
    pace.wait().await;
    let mut call = Call::make(state, request, prompt_field).await?;
    let output = match api {
        Api::Chat => chat::answer(&call),
        Api::Completions => chat::answer_legacy(&call),
        Api::Embeddings => embeddings::answer(&mut call)?,
        Api::Messages => messages::answer(&call),
        Api::Responses => responses::answer(&call, state),
    };
    state.account.add_call(call.model, &call.id, call.tokens);
    if let Output::Chunks(chunks) = &output
        && pace.shapes_a_stream()
    {
        return Ok(pace.stream(chunks, state, &call));
    }
    state.count(call.model, call.tokens);
    let break_after = request["mock_break_after"].as_u64().and_then(|count| count.try_into().ok());
    Ok(output.into_reply_broken_after(break_after))
}

fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, Refusal> {
    serde_json::from_slice(body).map_err(Refusal::bad_request)
}

/// With the fields of both OpenAI's and Anthropic's model objects.
fn model(name: &str) -> Value {
    json!({
        "id": name, "object": "model", "created": CREATED, "owned_by": "holdgate-mock",
        "type": "model", "display_name": name, "created_at": "2026-01-01T00:00:00Z",
    })
}
