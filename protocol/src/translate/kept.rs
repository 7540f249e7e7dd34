//! Lets a client of Responses continue a translated reply, which no provider has stored.
//!
//! Its id and the ids of its items are ours. A request that names one of them is written out in
//! full from what the gateway has kept, and can then go to any target.

use bytes::Bytes;

use crate::json::Json;
use crate::json::write::{Next, Quoted, put};
use crate::request::{InvalidRequest, RequestBody, is_a_reference};
use crate::sealed::MARK;

/// A translated reply, with the input that it answered.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct KeptReply {
    input: Bytes,
    output: Bytes,
}

impl KeptReply {
    /// `output` is from [`super::Translator::output_items`].
    pub fn new(input: Bytes, output: Vec<u8>) -> Self {
        Self { input, output: output.into() }
    }

    pub fn held_bytes(&self) -> usize {
        self.input.len() + self.output.len()
    }
}

/// The id of the reply that one of our items belongs to, and the item's place in it.
fn reply_of_item(id: &str) -> Option<(String, usize)> {
    let (nonce, index) = id.split_once('_')?.1.split_once('_')?;
    nonce.starts_with(MARK).then_some((format!("resp_{nonce}"), index.parse().ok()?))
}

fn write_items(input: Json<'_>, out: &mut Vec<u8>) {
    if input.is_string() {
        put!(out, Next, r#"{"role":"user","content":"#, input, "}");
    }
    input.items().for_each(|item| put!(out, Next, item));
}

impl RequestBody {
    /// A copy of the request's `input`, which does not hold on to the rest of it.
    pub fn input_to_keep(&self) -> Bytes {
        Bytes::copy_from_slice(self.get("input").text())
    }

    /// Writes out the translated replies and items that a Responses request names. Returns `None`
    /// if it names none. It is an error if `find` no longer has one.
    pub fn with_kept_replies(
        &self,
        most_bytes: usize,
        find: impl Fn(&str) -> Option<KeptReply>,
    ) -> Result<Option<Self>, InvalidRequest> {
        if memchr::memmem::find(self.bytes(), b"_hgs1").is_none() {
            return Ok(None);
        }
        let kept = |id: &str, field: &str| {
            find(id).ok_or_else(|| {
                InvalidRequest::new(format!(
                    "`{field}` names a translated reply that this server no longer holds in \
                     memory; send the whole conversation, with `store` set to false"
                ))
            })
        };
        let is_ours = |id: &String| id.strip_prefix("resp_").is_some_and(|it| it.starts_with(MARK));
        let previous = self.previous_reply().filter(is_ours);
        let (mut json, mut has_changed) = (br#"{"input":["#.to_vec(), previous.is_some());
        if let Some(id) = &previous {
            let reply = kept(id, "previous_response_id")?;
            [reply.input, reply.output].iter().for_each(|it| write_items(Json::new(it), &mut json));
        }
        let input = self.get("input");
        write_items(if input.is_string() { input } else { Json::NULL }, &mut json);
        for item in input.items() {
            let fields = item.object();
            match reply_of_item(&fields.word("id")).filter(|_| is_a_reference(&fields)) {
                Some((id, index)) => {
                    let output = kept(&id, "item_reference")?.output;
                    put!(&mut json, Next, Json::new(&output).items().nth(index).unwrap_or(item));
                    has_changed = true;
                }
                None => put!(&mut json, Next, item),
            }
            if json.len() > most_bytes {
                let problem =
                    "the conversation that it continues is larger than `server.max_body_mib`";
                return Err(InvalidRequest::new(problem.into()));
            }
        }
        put!(&mut json, "]");
        let is_resolved =
            |name: &str| name == "input" || (name == "previous_response_id" && previous.is_some());
        for (name, value) in self.entries().filter(|(name, _)| !is_resolved(name)) {
            put!(&mut json, ",", Quoted(name), ":", value);
        }
        put!(&mut json, "}");
        has_changed.then(|| Self::rewritten(json)).transpose()
    }
}
