//! Holds the event splitter against a plain reading of the SSE standard, on generated streams.
//!
//! `PROPTEST_CASES` and `PROPTEST_RNG_SEED` make a run longer or different.

use holdgate_protocol::Api;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::*;
use crate::relay::format::Format;
use crate::relay::format::tests::{pass_through, pieces};

const USAGE: &str = r#"{"choices":[],"usage":{"prompt_tokens":7,"completion_tokens":2}}"#;
const WORDS: &[&str] = &[
    "\n",
    "\r",
    "\r\n",
    "\n\n",
    "\r\n\r\n",
    "data:",
    "data: ",
    "\ndata: ",
    "data",
    ":",
    " ",
    "event: x",
    "[DONE]",
    "{",
    "}",
    "[",
    "]",
    "\"",
    "\\",
    "é",
    USAGE,
    r#"{"choices":[{"index":1,"finish_reason":"stop"}],"model":"m"}"#,
    r#"{"type":"response.completed","response":{"usage":{"input_tokens":3,"output_tokens":1}}}"#,
    r#"{"type":"message_delta","delta":{"stop_reason":"end"},"usage":{"output_tokens":4}}"#,
    r#"{"type":"error","error":{"code":"bad"}}"#,
];

fn stream() -> impl Strategy<Value = Vec<u8>> {
    let word = prop_oneof![
        12 => select(WORDS).prop_map(|word| word.as_bytes().to_vec()),
        4 => select(WORDS).prop_map(|word| format!("\n\ndata: {word}\n\n").into_bytes()),
        1 => any::<u8>().prop_map(|byte| vec![byte]),
    ];
    prop::collection::vec(word, 0..40).prop_map(|words| words.concat())
}

/// The data of each event, by the WHATWG HTML standard's rules for lines and fields. It departs
/// from them as the relay does: a last event that lacks its blank line still counts, and a `data`
/// line without a colon, which could only add a line break, is ignored.
fn standard_data(stream: &[u8]) -> Vec<Vec<u8>> {
    let mut plain = Vec::new();
    for (at, &byte) in stream.iter().enumerate() {
        if !stream[..=at].ends_with(b"\r\n") {
            plain.push(if byte == b'\r' { b'\n' } else { byte });
        }
    }
    let lines: Vec<_> = plain.split(|byte| *byte == b'\n').collect();
    let events = lines.split(|line| line.is_empty()).filter_map(|event| {
        let values = event.iter().filter_map(|line| line.strip_prefix(b"data:"));
        let values: Vec<_> = values.map(|it| it.strip_prefix(b" ").unwrap_or(it)).collect();
        (!values.is_empty()).then(|| values.join(&b'\n'))
    });
    events.collect()
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn any_stream_in_any_pieces_reads_as_the_standard_says(
        stream in stream(),
        sizes in prop::collection::vec(1..90_usize, 1..5),
        api in select(Api::ALL),
        most_held in 0..120_usize,
    ) {
        let relay = |hides_usage, most_held| {
            let (format, mut reader) = (Format::events(hides_usage), ReplyReader::new(Some(api)));
            let (received, held) = pass_through(format, &mut reader, pieces(&stream, &sizes), most_held);
            (received, held, format!("{reader:?}"))
        };
        let (mut standard, mut shown) = (ReplyReader::new(Some(api)), standard_data(&stream));
        shown.retain(|data| standard.event(data) != EventKind::OnlyUsage);

        let (received, _, read) = relay(false, usize::MAX);
        prop_assert_eq!(&received, &stream);
        prop_assert_eq!(read, format!("{standard:?}"));
        prop_assert_eq!(standard_data(&relay(true, usize::MAX).0), shown);

        // Without room to hold its events, the stream still arrives untouched.
        let (received, held, _) = relay(false, most_held);
        prop_assert_eq!(&received, &stream);
        prop_assert!(held <= most_held.max(64), "{} bytes were held", held);
    }
}
