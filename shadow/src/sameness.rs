//! Whether two replies give the same answer.

use holdgate_holdout::plan::Plan;
use holdgate_protocol::Answer;
use regex::Regex;
use serde_json::{Number, Value};
use unicode_normalization::UnicodeNormalization;

/// Reduces replies to what a plan compares.
pub(crate) struct Comparer {
    fields: Option<Vec<String>>,
    extract: Option<Regex>,
}

/// The part of a reply that counts, in a form that is equal where the answers are the same.
#[derive(Clone, Debug, PartialEq)]
enum Content {
    /// Each call's name and arguments, sorted.
    ToolCalls(Vec<(String, String)>),
    Json(Value),
    Text(String),
}

/// What is left of a reply for comparing. It has no content if it lacks the field or the match,
/// or holds an image.
#[derive(Clone, Debug)]
pub(crate) struct Gist {
    content: Option<Content>,
    is_cut_off: bool,
}

impl Gist {
    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        self.content.is_some()
            && self.content == other.content
            && self.is_cut_off == other.is_cut_off
    }
}

impl Comparer {
    pub(crate) fn new(plan: &Plan) -> Self {
        // The plan's check has compiled the pattern before.
        let extract = plan.extract.as_deref().and_then(|pattern| Regex::new(pattern).ok());
        Self { fields: plan.fields.clone(), extract }
    }

    pub(crate) fn gist(&self, answer: &Answer) -> Gist {
        let calls = answer.tool_calls.iter();
        let mut calls: Vec<_> = calls
            .map(|it| (it.name.clone(), canonical(it.arguments.clone()).to_string()))
            .collect();
        calls.sort();
        let content = if calls.is_empty() {
            self.narrowed(&answer.text)
        } else {
            Some(Content::ToolCalls(calls))
        };
        Gist { content: content.filter(|_| !answer.has_image), is_cut_off: answer.is_cut_off }
    }

    /// The gist of an expected answer that is a tool call or a list of them, each as a JSON object
    /// with `name` and `arguments`.
    pub(crate) fn gist_of_expected_calls(&self, text: &str) -> Option<Gist> {
        let calls =
            json_in(text).map(|json| if json.is_array() { json } else { vec![json].into() });
        let mut answer = Answer::default();
        answer.tool_calls = serde_json::from_value(calls?).ok()?;
        (!answer.tool_calls.is_empty()).then(|| self.gist(&answer))
    }

    /// The gist of an expected answer, which may be a whole reply or only the part that counts.
    pub(crate) fn gist_of_expected(&self, text: &str) -> Gist {
        let bare = || match self.fields.as_deref() {
            Some([_]) => {
                let value = json_in(text).unwrap_or_else(|| text.trim().into());
                Content::Json(Value::Array(vec![value]))
            }
            _ => content_of(text),
        };
        Gist { content: Some(self.narrowed(text).unwrap_or_else(bare)), is_cut_off: false }
    }

    fn narrowed(&self, text: &str) -> Option<Content> {
        if let Some(pattern) = &self.extract {
            let last = pattern.captures_iter(text).last()?;
            let group = last.iter().skip(1).flatten().next().or(last.get(0))?;
            return Some(content_of(group.as_str()));
        }
        let Some(paths) = &self.fields else { return Some(content_of(text)) };
        let json = json_in(text)?;
        let values = paths.iter().map(|path| field(&json, path).cloned());
        values.collect::<Option<_>>().map(|values| Content::Json(Value::Array(values)))
    }
}

fn field<'a>(json: &'a Value, path: &str) -> Option<&'a Value> {
    json.get(path).or_else(|| {
        path.split('.').try_fold(json, |value, name| match value {
            Value::Array(items) => items.get(name.parse::<usize>().ok()?),
            _ => value.get(name),
        })
    })
}

fn content_of(text: &str) -> Content {
    json_in(text).map_or_else(|| Content::Text(folded(text)), Content::Json)
}

/// The text as JSON, inside a code fence or not.
fn json_in(text: &str) -> Option<Value> {
    let text = text.trim();
    let fenced = text.strip_prefix("```").and_then(|it| it.strip_suffix("```"));
    let parse = |text: &str| serde_json::from_str(text).ok();
    let unlabelled = |inner: &str| parse(inner.trim_start_matches(char::is_alphabetic));
    fenced.map_or_else(|| parse(text), |it| parse(it).or_else(|| unlabelled(it))).map(canonical)
}

/// Sorts keys and writes whole numbers as integers.
fn canonical(value: Value) -> Value {
    const EXACT_INTEGERS: f64 = (1u64 << 53) as f64;
    match value {
        Value::Array(items) => items.into_iter().map(canonical).collect(),
        Value::Object(mut fields) => {
            fields.sort_keys();
            Value::Object(fields.into_iter().map(|(key, it)| (key, canonical(it))).collect())
        }
        Value::Number(number) => {
            let whole = number.as_f64().filter(|it| it.fract() == 0.0 && it.abs() < EXACT_INTEGERS);
            Value::Number(whole.map_or(number, |whole| Number::from(whole as i64)))
        }
        other => other,
    }
}

/// The text in one letter case and Unicode form, with each run of white space as one space.
fn folded(text: &str) -> String {
    let mut folded = String::with_capacity(text.len());
    for word in text.split_whitespace() {
        folded.extend((!folded.is_empty()).then_some(' '));
        if word.is_ascii() {
            folded.push_str(word);
        } else {
            // Going through upper case makes `ß` and `ss`, and both forms of sigma, alike.
            let cased = word.nfd().flat_map(char::to_uppercase).flat_map(char::to_lowercase);
            folded.extend(cased.nfc());
        }
    }
    folded.make_ascii_lowercase();
    folded
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn comparer(fields: &[&str], extract: Option<&str>) -> Comparer {
        let fields = (!fields.is_empty()).then(|| fields.iter().map(|it| (*it).into()).collect());
        Comparer { fields, extract: extract.map(|it| Regex::new(it).unwrap()) }
    }

    fn are_same(comparer: &Comparer, left: &str, right: &str) -> bool {
        comparer.gist(&Answer::of_text(left)).is_same_as(&comparer.gist(&Answer::of_text(right)))
    }

    #[test]
    fn texts_are_the_same_in_any_case_spacing_or_json_layout() {
        for (left, right, is_same) in [
            (" Billing \n issue", "billing issue", true),
            ("Cafe\u{301} STRASSE", "café straße", true),
            ("billing.", "billing", false),
            ("x²", "x2", false),
            ("{\"a\": 1, \"b\": [2]}", "```json\n{\"b\":[2.0],\"a\":1}\n```", true),
            ("```true```", "true", true),
            ("[1, 2]", "[2, 1]", false),
            ("{\"a\": \"X\"}", "{\"a\": \"x\"}", false),
            ("9007199254740993", "9007199254740992", false),
            ("", " ", true),
        ] {
            assert_eq!(are_same(&comparer(&[], None), left, right), is_same, "{left} | {right}");
        }
    }

    #[test]
    fn a_reply_that_lacks_the_field_or_the_match_is_like_no_other() {
        let by_field = comparer(&["label", "items.0.id"], None);
        let reply = |why: &str| json!({"label": 1, "items": [{"id": 2}], "why": why}).to_string();
        assert!(are_same(&by_field, &reply("a"), &reply("b")));
        assert!(!are_same(&by_field, "{\"label\": 1}", "{\"label\": 1}"));
        let by_match = comparer(&[], Some(r"answer is \(?([A-J])"));
        assert!(are_same(&by_match, "The answer is A. No, the answer is (B)", "answer is B"));
        assert!(!are_same(&by_match, "I cannot say.", "I cannot say."));
    }

    #[test]
    fn the_expected_answer_may_be_only_the_part_that_counts() {
        for (comparer, reply, expected) in [
            (comparer(&[], Some("is ([A-J])")), "It is B.", ["B", "so it is B"]),
            (comparer(&["label"], None), "{\"label\": \"spam\"}", ["spam", "{\"label\":\"spam\"}"]),
        ] {
            let reply = comparer.gist(&Answer::of_text(reply));
            assert!(expected.iter().all(|it| reply.is_same_as(&comparer.gist_of_expected(it))));
            assert!(!reply.is_same_as(&comparer.gist_of_expected("C")));
        }
    }

    #[test]
    fn tool_calls_count_in_any_order_and_outrank_text() {
        let gist = |text: &str, calls: Value, cut_off: bool| {
            let answer = json!({"text": text, "tool_calls": calls, "cut_off": cut_off});
            comparer(&["label"], None).gist(&serde_json::from_value(answer).unwrap())
        };
        let call = |name: &str, arguments: Value| json!({"name": name, "arguments": arguments});
        let calls = json!([call("a", json!({"x": 1, "y": 2})), call("b", json!({}))]);
        let turned = json!([call("b", json!({})), call("a", json!({"y": 2.0, "x": 1}))]);
        let first = gist("Let me look.", calls.clone(), false);
        assert!(first.is_same_as(&gist("", turned, false)));
        assert!(!first.is_same_as(&gist("", json!([calls[0]]), false)));
        assert!(!first.is_same_as(&gist("", calls.clone(), true)));
        let expected = comparer(&[], None).gist_of_expected_calls(&calls.to_string());
        assert!(first.is_same_as(&expected.unwrap()));
    }

    #[test]
    fn a_reply_with_an_image_is_like_no_other() {
        let message = json!({"content": null, "images": [{"type": "image_url"}]});
        let reply = json!({"choices": [{"message": message}]}).to_string();
        let [image, empty] = [Answer::read(reply.as_bytes()), Answer::default()]
            .map(|it| comparer(&[], None).gist(&it));
        assert!(!image.is_same_as(&empty) && !image.is_same_as(&image));
    }
}
