//! Sealed state: encrypted reasoning and the signatures of thoughts, which a client hands back with
//! its next request and which only the provider that made them can open.
//!
//! A value from any provider but the client's own gets a [`Seal`] in front on its way to the
//! client. The conversation itself then says where each value may go, on every replica and after a
//! restart. A translated reply has no place for the provider's own item, so the whole item is put
//! behind the seal.

mod reply;
mod request;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

pub use self::reply::{made_in, with_seals};
pub use self::request::{Origin, needed_item};
pub(crate) use self::request::{for_provider, may_hold_any};
use crate::api::Api;
use crate::json::{Json, Object};

/// Every seal begins with this, and every id that translation makes up contains it.
pub(crate) const MARK: &str = "hgs1";
const SEAL_LENGTH: usize = 16;

/// Names a provider and the API that it was called in. It is 16 letters and digits, so a value in
/// base64 is still base64 with a seal in front. Clients store seals, so their form cannot change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Seal([u8; SEAL_LENGTH]);

impl Seal {
    /// The seal of state that no known provider can open.
    pub const NOBODY: Self = Self([0; SEAL_LENGTH]);

    pub fn new(provider: &str, api: Api) -> Self {
        let digest = crc32fast::hash(provider.as_bytes());
        let digits =
            (0..8).rev().map(|place| b"0123456789abcdef"[(digest >> (4 * place)) as usize & 15]);
        let mut seal = [0; SEAL_LENGTH];
        let bytes = MARK.bytes().chain(digits).chain(api.name().bytes());
        seal.iter_mut().zip(bytes).for_each(|(place, byte)| *place = byte);
        Self(seal)
    }

    /// The seal in front of a value, if it has one.
    fn on(value: &[u8]) -> Option<Self> {
        let seal = value.first_chunk().filter(|_| value.starts_with(MARK.as_bytes()));
        seal.filter(|it| it.iter().all(u8::is_ascii_alphanumeric)).copied().map(Self)
    }

    /// Puts a provider's own item, which is a JSON object, behind the seal.
    pub(crate) fn wrap(self, item: &[u8]) -> String {
        let mut wrapped = String::from_utf8_lossy(&self.0).into_owned();
        BASE64_URL_SAFE_NO_PAD.encode_string(item, &mut wrapped);
        wrapped
    }

    /// Undoes [`Self::wrap`]. Returns `None` for a value with another seal, or with none.
    pub(crate) fn unwrap(self, value: Json<'_>) -> Option<Vec<u8>> {
        let item = BASE64_URL_SAFE_NO_PAD.decode(within(value)?.strip_prefix(&self.0)?).ok()?;
        Some(item).filter(|item| Object::parse(item).is_some())
    }
}

/// What stands between the quotes of a string that is not empty.
fn within(value: Json<'_>) -> Option<&[u8]> {
    let [b'"', within @ .., b'"'] = value.text() else { return None };
    Some(within).filter(|it| !it.is_empty())
}

/// The sealed value of an item, a content block, a part, a tool call or an entry of
/// `reasoning_details`. It is null if the object has none.
fn sealed_value<'a>(api: Api, object: &Object<'a>) -> Json<'a> {
    match (api, &*object.word("type")) {
        (Api::Responses, "reasoning" | "compaction") => object.get("encrypted_content"),
        (Api::Messages, "thinking" | "signature_delta") | (Api::Chat, "reasoning.text") => {
            object.get("signature")
        }
        (Api::Messages, "redacted_thinking") | (Api::Chat, "reasoning.encrypted") => {
            object.get("data")
        }
        (Api::Chat, _) => object.get("extra_content").get("google").get("thought_signature"),
        (Api::Gemini, _) => object.get("thoughtSignature").or(object.get("thought_signature")),
        _ => Json::NULL,
    }
}

/// JSON that holds none of these holds no sealed state.
fn markers(api: Api) -> &'static [&'static str] {
    match api {
        Api::Responses => &[r#""encrypted_content""#, r#""rs_"#],
        Api::Messages => &[r#""signature""#, r#""redacted_thinking""#],
        Api::Chat => &[r#""thought_signature""#, r#""reasoning_details""#],
        Api::Gemini => &[r#"ignature""#],
        Api::Completions | Api::Embeddings => &[],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_form_of_a_seal_is_fixed() {
        assert_eq!(Seal::new("123456789", Api::Responses).wrap(b"{}"), "hgs1cbf43926respe30");
    }
}
