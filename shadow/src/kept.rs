//! A pair as it is kept for a person: cut to a limit, and encrypted.
//!
//! A sealed pair is a version byte, 32 random bytes of salt, and its JSON under ChaCha20-Poly1305.
//! The key is derived with HKDF-SHA-256 from the server's secret, the salt and the pair's id. So
//! each key is used once, and a pair that is moved to another id does not open.

use holdgate_ledger::PairId;
use holdgate_protocol::{Answer, transcript};
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, Nonce};
use ring::hkdf::{HKDF_SHA256, Salt};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const VERSION: u8 = 1;
const SALT_BYTES: usize = 32;
const LARGEST_REQUEST: usize = 256 << 10;
const LARGEST_ANSWER: usize = 128 << 10;
/// A request that is too large keeps its first turn and its last ones, each cut to this.
const LARGEST_TURN: usize = 32 << 10;
const LAST_TURNS: usize = 7;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct KeptPair {
    pub(crate) request: Value,
    pub(crate) control: Answer,
    pub(crate) candidate: Answer,
    /// Whether any part was cut to fit.
    pub(crate) is_shortened: bool,
}

pub(crate) fn text_id(trial: u32, pair: PairId) -> String {
    format!("{trial}/{pair}")
}

pub(crate) fn parse_text_id(id: &str) -> Option<(u32, PairId)> {
    let (trial, pair) = id.split_once('/')?;
    Some((trial.parse().ok()?, pair.parse().ok()?))
}

/// Keeps the start and the end of a text, where the question and the conclusion usually are.
fn shortened(text: &str, most: usize) -> String {
    if text.len() <= most {
        return text.into();
    }
    let start = &text[..text.floor_char_boundary(most / 2)];
    format!("{start}\n[…]\n{}", &text[text.ceil_char_boundary(text.len() - most / 2)..])
}

impl KeptPair {
    pub(crate) fn new(request: &[u8], control: Answer, candidate: Answer) -> Self {
        let whole = Some(request).filter(|it| it.len() <= LARGEST_REQUEST);
        let whole = whole.and_then(|request| serde_json::from_slice(request).ok());
        let mut is_shortened = whole.is_none();
        let [control, candidate] = [control, candidate].map(|answer| {
            let text = answer.to_text();
            is_shortened |= text.len() > LARGEST_ANSWER;
            match text.len() > LARGEST_ANSWER {
                true => Answer::of_text(shortened(&text, LARGEST_ANSWER)),
                false => answer,
            }
        });
        let request = whole.unwrap_or_else(|| {
            let mut turns = transcript::question(request, std::iter::empty()).unwrap_or_default();
            if turns.len() > 1 + LAST_TURNS {
                turns.drain(1..turns.len() - LAST_TURNS);
            }
            let messages = turns.iter().map(
                |turn| json!({"role": turn.role, "content": shortened(&turn.text, LARGEST_TURN)}),
            );
            json!({"messages": messages.collect::<Vec<_>>()})
        });
        Self { request, control, candidate, is_shortened }
    }
}

pub(crate) struct TextKey<'a>(&'a SecretString);

impl<'a> TextKey<'a> {
    pub(crate) fn new(secret: &'a SecretString) -> Self {
        Self(secret)
    }

    /// The key for one pair. It encrypts one message only, so its nonce can be fixed.
    fn derive(&self, id: &str, salt: &[u8]) -> Option<(LessSafeKey, Nonce)> {
        let secret = Salt::new(HKDF_SHA256, salt).extract(self.0.expose_secret().as_bytes());
        let context = [b"holdgate pair ", id.as_bytes()];
        let key = LessSafeKey::new(secret.expand(&context, &CHACHA20_POLY1305).ok()?.into());
        Some((key, Nonce::assume_unique_for_key([0; 12])))
    }

    pub(crate) fn seal(&self, id: &str, pair: &KeptPair) -> Option<Vec<u8>> {
        let (salt, mut text) = (rand::random::<[u8; SALT_BYTES]>(), serde_json::to_vec(pair).ok()?);
        let (key, nonce) = self.derive(id, &salt)?;
        key.seal_in_place_append_tag(nonce, Aad::empty(), &mut text).ok()?;
        Some([&[VERSION], &salt[..], &text].concat())
    }

    /// Returns `None` if the pair was sealed under another key or id, or has been changed.
    pub(crate) fn open(&self, id: &str, mut sealed: Vec<u8>) -> Option<KeptPair> {
        let [VERSION, rest @ ..] = &mut sealed[..] else { return None };
        let (salt, text) = rest.split_at_mut_checked(SALT_BYTES)?;
        let (key, nonce) = self.derive(id, salt)?;
        serde_json::from_slice(key.open_in_place(nonce, Aad::empty(), text).ok()?).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pair_opens_only_unchanged_under_its_own_key_and_id() {
        let pair =
            KeptPair::new(br#"{"input": "secret"}"#, Answer::of_text("a"), Answer::default());
        let [own, other] = ["k", "K"].map(|letter| SecretString::from(letter.repeat(32)));
        let (own, other) = (TextKey::new(&own), TextKey::new(&other));
        let sealed = own.seal("1/a", &pair).unwrap();
        assert!(!String::from_utf8_lossy(&sealed).contains("secret"));
        assert_ne!(own.seal("1/a", &pair).unwrap(), sealed);
        assert_eq!(
            (other.open("1/a", sealed.clone()), own.open("1/b", sealed.clone())),
            (None, None)
        );
        for place in 0..sealed.len() {
            let mut changed = sealed.clone();
            changed[place] ^= 1;
            assert_eq!(
                (own.open("1/a", changed), own.open("1/a", sealed[..place].into())),
                (None, None)
            );
        }
        assert_eq!(own.open("1/a", sealed), Some(pair));
    }

    #[test]
    fn a_huge_pair_keeps_its_first_and_last_turns() {
        let long = "é".repeat(1 << 18);
        let turns = (0..20).map(|n| json!({"role": "user", "content": format!("{n} {long} end")}));
        let request = json!({"messages": turns.collect::<Vec<_>>()}).to_string();
        let pair = KeptPair::new(request.as_bytes(), Answer::of_text(&long), Answer::of_text("b"));
        assert!(pair.is_shortened && serde_json::to_vec(&pair).unwrap().len() < 512 << 10);
        let turns = pair.request["messages"].as_array().unwrap().iter();
        let texts: Vec<_> = turns.map(|turn| turn["content"].as_str().unwrap()).collect();
        let numbers: Vec<_> = texts.iter().map(|text| text.split(' ').next().unwrap()).collect();
        assert_eq!(numbers, ["0", "13", "14", "15", "16", "17", "18", "19"]);
        assert!(texts.iter().all(|text| text.ends_with(" end")));
    }
}
