//! Streams keep their content and their ending, however a provider writes them.

use holdgate_protocol::translate::ReplyShape;
use holdgate_protocol::{Answer, Progress, ReplyReader};
use serde_json::{Value, json};

use crate::harness::*;

fn said(stream: &[u8]) -> String {
    Answer::read(stream).to_text()
}

/// The samples have reasoning, arguments that come whole or only in the closing event, text in the
/// event that opens its block, and an empty `tool_calls`.
#[test]
fn a_reply_says_the_same_at_any_split_of_its_bytes() {
    for (client, provider) in directions() {
        let ((reply, events), request) = (sample(provider), asking(client, json!({})));
        assert_eq!(said(whole(client, &request, provider, &reply).to_string().as_bytes()), SAID);
        let bytes = wire(&events).into_bytes();
        let in_pieces = |pieces: &mut dyn Iterator<Item = &[u8]>| {
            let mut translator = translator(client, &request, provider, ReplyShape::Stream);
            let stream: Vec<u8> = pieces.flat_map(|piece| translator.push(piece)).collect();
            [stream, translator.finish()].concat()
        };
        let at_once = in_pieces(&mut bytes.chunks(bytes.len()));
        assert_eq!(said(&at_once), SAID, "{provider} to {client}");
        assert_eq!(in_pieces(&mut bytes.chunks(1)), at_once);
        for at in 0..bytes.len() {
            assert_eq!(in_pieces(&mut [&bytes[..at], &bytes[at..]].into_iter()), at_once);
        }
    }
}

#[test]
fn text_goes_out_with_the_event_that_brings_it() {
    for (client, provider) in directions() {
        let mut translator =
            translator(client, &asking(client, json!({})), provider, ReplyShape::Stream);
        let event =
            sample(provider).1.into_iter().find(|it| it.to_string().contains("Caf")).unwrap();
        assert!(
            String::from_utf8(translator.push(wire(&[event]).as_bytes())).unwrap().contains("Caf")
        );
    }
}

#[test]
fn tool_calls_are_numbered_apart_from_other_blocks() {
    let chunks = events_in(&streamed(Chat, Messages, &sample(Messages).1));
    let calls = chunks.iter().map(|it| &it["choices"][0]["delta"]["tool_calls"][0]);
    let opened: Vec<_> =
        calls.filter(|it| it["id"].is_string()).map(|it| it["index"].clone()).collect();
    assert_eq!(opened, [0, 1]);
}

#[test]
fn calls_whose_pieces_are_interleaved_or_share_an_index_stay_apart() {
    let piece = |index: u32, id: &str, name: &str, arguments: &str| {
        chunk(
            json!({"tool_calls": [{"index": index, "id": id, "function": {"name": name, "arguments": arguments}}]}),
        )
    };
    let interleaved = [
        piece(0, "a", "f", "{\"x\""),
        piece(1, "b", "g", "{\"y\""),
        piece(0, "", "", ":1}"),
        piece(1, "", "", ":2}"),
    ];
    let sharing = [piece(0, "a", "f", "{\"x\":1}"), piece(0, "b", "g", "{\"y\":2}")];
    for events in [&interleaved[..], &sharing] {
        for client in [Messages, Responses] {
            let stream = streamed(client, Chat, &[events, &[finish("stop")]].concat());
            assert_eq!(said(&stream), "[calls f with {\"x\":1}]\n[calls g with {\"y\":2}]");
        }
    }
}

fn kinds(stream: &[u8]) -> String {
    let events = events_in(stream);
    let kinds =
        events.iter().map(|it| it["type"].as_str().unwrap().trim_start_matches("response."));
    kinds.collect::<Vec<_>>().join(" ")
}

#[test]
fn a_stream_has_every_event_that_its_api_defines_once_and_in_order() {
    let events =
        [chunk(json!({"role": "assistant"})), chunk(json!({"content": "Hi"})), finish("stop")];
    assert_eq!(
        kinds(&streamed(Messages, Chat, &events)),
        "message_start content_block_start content_block_delta content_block_stop message_delta message_stop"
    );
    let stream = streamed(Responses, Chat, &events);
    assert_eq!(
        kinds(&stream),
        "created in_progress output_item.added content_part.added output_text.delta \
         output_text.done content_part.done output_item.done completed"
    );
    let events = events_in(&stream);
    assert!((0..).zip(&events).all(|(number, event)| event["sequence_number"] == number));
    assert_eq!((&events[4]["output_index"], &events[4]["content_index"]), (&json!(0), &json!(0)));
    assert_eq!(events[8]["response"]["output"], json!([events[7]["item"]]));
}

#[test]
fn a_responses_stream_without_indexes_or_with_only_its_end_is_read() {
    let (_, events) = sample(Responses);
    let mut bare = events.clone();
    bare.iter_mut().for_each(|event| _ = event.as_object_mut().unwrap().remove("output_index"));
    for events in [&bare[..], &events[events.len() - 1..]] {
        assert_eq!(said(&streamed(Chat, Responses, events)), SAID);
    }
}

#[test]
fn an_error_or_a_break_after_status_200_ends_the_stream_in_an_error() {
    let error = json!({"type": "overloaded_error", "message": "Busy."});
    for (client, provider) in directions() {
        let failure = match provider {
            Chat => json!({"error": error}),
            Responses => {
                json!({"type": "response.failed", "response": {"status": "failed", "error": error}})
            }
            _ => json!({"type": "error", "error": error}),
        };
        let opening = &sample(provider).1[..2];
        for (events, wanted) in
            [([opening, &[failure]].concat(), "Busy."), (opening.into(), "stopped before")]
        {
            let (stream, mut reader) =
                (streamed(client, provider, &events), ReplyReader::new(Some(client)));
            events_in(&stream)
                .iter()
                .for_each(|event| _ = reader.event(event.to_string().as_bytes()));
            let has_failed =
                matches!(reader.progress(), Progress::Failed | Progress::FailedWithUsage);
            assert!(has_failed, "{provider} to {client}");
            assert!(String::from_utf8(stream).unwrap().contains(wanted));
        }
    }
}

#[test]
fn a_limit_a_filter_or_a_refusal_is_no_normal_ending() {
    let ending = |api, reply: &Value| match api {
        Chat => reply["choices"][0]["finish_reason"].clone(),
        Responses => reply["incomplete_details"]["reason"].clone(),
        _ => reply["stop_reason"].clone(),
    };
    let reason = |api, is_limit: bool| match (api, is_limit) {
        (Chat, true) => "length",
        (Responses, true) => "max_output_tokens",
        (_, true) => "max_tokens",
        (Messages, false) => "refusal",
        (_, false) => "content_filter",
    };
    for ((client, provider), is_limit) in directions().flat_map(|it| [(it, true), (it, false)]) {
        let why = reason(provider, is_limit);
        let reply = json!({
            "choices": [{"message": {}, "finish_reason": why}], "content": [], "stop_reason": why,
            "status": "incomplete", "incomplete_details": {"reason": why},
        });
        let translated = whole(client, &asking(client, json!({})), provider, &reply);
        assert_eq!(ending(client, &translated), reason(client, is_limit), "{provider} to {client}");
    }
    let refusal = json!({"choices": [{"message": {"refusal": "No."}, "finish_reason": "stop"}]});
    assert_eq!(
        whole(Messages, &asking(Messages, json!({})), Chat, &refusal)["stop_reason"],
        "refusal"
    );
}

#[test]
fn a_call_with_broken_arguments_never_ends_normally_for_a_client_that_would_run_it() {
    let call = |arguments: &str| {
        chunk(
            json!({"tool_calls": [{"index": 0, "id": "a", "function": {"name": "f", "arguments": arguments}}]}),
        )
    };
    let item =
        json!({"type": "function_call", "call_id": "a", "name": "f", "arguments": "{\"x\":"});
    let from_responses = vec![
        json!({"type": "response.output_item.done", "output_index": 0, "item": item}),
        json!({"type": "response.completed", "response": {"status": "completed", "output": [item]}}),
    ];
    let (failed, ended) =
        ("content_block_delta error", "content_block_stop message_delta message_stop");
    for (provider, events, wanted) in [
        (Chat, vec![call("{\"x\":"), finish("tool_calls")], failed),
        (Chat, vec![call("[1]"), finish("stop")], failed),
        (Responses, from_responses, failed),
        (Chat, vec![call("{\"x\":"), finish("length")], ended),
        (Chat, vec![call(" "), finish("tool_calls")], ended),
    ] {
        let kinds = kinds(&streamed(Messages, provider, &events));
        assert!(kinds.ends_with(wanted), "{events:?}: {kinds}");
    }
    // The other APIs carry arguments as text, so their clients see what the model wrote.
    let passed_on = streamed(Responses, Chat, &[call("{\"x\":"), finish("tool_calls")]);
    assert_eq!(
        events_in(&passed_on).pop().unwrap()["response"]["output"][0]["arguments"],
        "{\"x\":"
    );
}
