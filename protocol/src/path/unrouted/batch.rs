//! The Batch APIs of OpenAI and Anthropic: a batch's status, and the lines of its results.

use compact_str::CompactString;

use super::stated::Stated;
use crate::api::Api;
use crate::json::Object;
use crate::reader::ReplyReader;
use crate::reply::name;
use crate::usage::Counted;

/// One line of a downloaded file.
#[derive(Debug)]
#[non_exhaustive]
pub enum BatchLine {
    Billed(Box<BatchResult>),
    /// The request failed, expired, was cancelled or is of a kind that costs nothing.
    Free,
    /// The line is no batch's result.
    Foreign,
}

#[derive(Debug)]
#[non_exhaustive]
pub struct BatchResult {
    /// The provider's id for the line, which only OpenAI gives.
    pub id: Option<CompactString>,
    /// The client's own id for the request, which is unique within its batch.
    pub custom_id: String,
    pub response_id: Option<CompactString>,
    pub model: Option<CompactString>,
    /// When the reply was made, in seconds since the Unix epoch.
    pub created: Option<u64>,
    pub counted: Option<Counted>,
}

impl BatchLine {
    /// `is_outline` says that the line's arrays were emptied, as it was too large to hold.
    pub fn read(line: &[u8], is_outline: bool) -> Self {
        let fields = Object::parse(line).unwrap_or_default();
        let (response, result) = (fields.get("response").object(), fields.get("result").object());
        let is_a_result = !response.get("status_code").is_null()
            || result.get("type").is_string()
            || fields.get("error").is_object();
        let Some(custom_id) = fields.get("custom_id").as_str().filter(|_| is_a_result) else {
            return Self::Foreign;
        };
        let reply = match response.get("status_code").as_u64() {
            Some(200..300) => response.get("body"),
            None if result.get("type").is("succeeded") => result.get("message"),
            _ => return Self::Free,
        };
        let (body, usage) = (reply.object(), reply.get("usage").object());
        let api = match &*body.word("object") {
            _ if result.get("message").is_object() => Some(Api::Messages),
            "response" => Some(Api::Responses),
            _ if !usage.get("completion_tokens").is_null() => Some(Api::Chat),
            // Moderation is the one free kind.
            _ if body.get("results").is_array() && body.get("usage").is_null() => {
                return Self::Free;
            }
            _ => None,
        };
        let mut reader = ReplyReader::new(api);
        reader.document(reply.text());
        if is_outline {
            reader.note_outline();
        }
        let counted = reader.counted().or_else(|| Some(Stated::read(reply.text())?.counted));
        if reader.is_free_refusal() && counted.as_ref().is_none_or(|it| it.usage.output == 0) {
            return Self::Free;
        }
        Self::Billed(Box::new(BatchResult {
            id: name(fields.get("id")),
            custom_id: custom_id.into(),
            response_id: name(body.get("id")),
            model: name(body.get("model")),
            created: body.get("created").or(body.get("created_at")).as_u64(),
            counted,
        }))
    }
}

/// The status of one of Anthropic's batches.
#[non_exhaustive]
pub struct BatchStatus<'a> {
    json: &'a [u8],
    fields: Object<'a>,
}

impl<'a> BatchStatus<'a> {
    pub fn read(json: &'a [u8]) -> Option<Self> {
        Some(Self { json, fields: Object::parse(json)? })
    }

    /// When the batch ended, in RFC 3339.
    pub fn ended_at(&self) -> Option<CompactString> {
        name(self.fields.get("ended_at"))
    }

    /// Whether a client with these headers is Anthropic's SDK for Python or JavaScript. Those resolve
    /// a bare path in `results_url` against their base URL.
    pub fn takes_a_bare_path(headers: &http::HeaderMap) -> bool {
        headers.get("x-stainless-lang").is_some_and(|it| it == "python" || it == "js")
    }

    /// The same status with `origin` in front of the path in its `results_url`, if it has one.
    pub fn with_results_at(&self, origin: &str) -> Option<Vec<u8>> {
        let quoted = self.fields.get("results_url");
        let url = quoted.as_str()?;
        let path = url.get(url.find("/v1/messages/batches/")?..)?;
        let moved = serde_json::to_vec(&[origin, path].concat()).ok()?;
        let start = memchr::memmem::find(self.json, quoted.text())?;
        Some(
            [self.json.get(..start)?, &moved, self.json.get(start + quoted.text().len()..)?]
                .concat(),
        )
    }
}
