//! JSON values one after another, as in JSON Lines, or in one list.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

/// How a line begins in the logs of Claude Code, Codex and OpenTelemetry's collector.
pub(crate) const LINE_OPENINGS: [&[u8]; 4] =
    [br#"{"parentUuid":"#, br#"{"timestamp":"#, br#"{"resourceSpans":"#, br#"{"type":"#];

/// Visits each value. An error names the line on which its value begins.
pub(crate) fn each<'a>(
    text: &'a [u8],
    mut visit: impl FnMut(&'a RawValue) -> Result<(), String>,
) -> Result<(), String> {
    let mut located = |value: &'a RawValue| {
        visit(value).map_err(|problem| {
            let before = &text[..value.get().as_ptr().addr() - text.as_ptr().addr()];
            format!("line {}: {problem}", before.iter().filter(|it| **it == b'\n').count() + 1)
        })
    };
    let invalid = |error: serde_json::Error| format!("it is not valid JSON: {error}");
    for value in serde_json::Deserializer::from_slice(text).into_iter::<&RawValue>() {
        match value.map_err(invalid)? {
            list if list.get().starts_with('[') => {
                let values: Vec<_> = serde_json::from_str(list.get()).map_err(invalid)?;
                values.into_iter().try_for_each(&mut located)?;
            }
            value => located(value)?,
        }
    }
    Ok(())
}

/// Like [`each`], for a log whose writer may still be running, or may have crashed in the middle
/// of a line. Returns the numbers of the lines that were cut short, which are left out.
pub(crate) fn each_in_log<'a>(
    text: &'a [u8],
    mut visit: impl FnMut(&'a RawValue) -> Result<(), String>,
) -> Result<Vec<usize>, String> {
    let mut values = serde_json::Deserializer::from_slice(text).into_iter::<IgnoredAny>();
    let Some(first_error) = values.find_map(Result::err) else {
        return each(text, visit).map(|()| Vec::new());
    };
    let mut cut_lines = Vec::new();
    for (number, line) in (1..).zip(text.split(|it| *it == b'\n')) {
        // A crash can leave zeros where the file system had no time to write.
        let is_filled = |byte: &u8| !(byte.is_ascii_whitespace() || *byte == 0);
        let Some((start, end)) =
            line.iter().position(is_filled).zip(line.iter().rposition(is_filled))
        else {
            continue;
        };
        let line = &line[start..=end];
        let value = match serde_json::from_slice::<&RawValue>(line) {
            Ok(value) => Some(value),
            Err(error) => {
                let appended = appended_record(line);
                // A number that ends after its sign or its point is called invalid instead.
                let ends_early =
                    error.is_eof() || (error.column() >= line.len() && !line.ends_with(b"}"));
                let opens_a_record = line == b"{" && number > 1 || line.starts_with(b"{\"");
                if !(opens_a_record && (ends_early || appended.is_some())) {
                    return Err(match cut_lines.is_empty() {
                        true => format!("it is not valid JSON: {first_error}"),
                        false => format!("line {number}: it is not valid JSON"),
                    });
                }
                cut_lines.push(number);
                appended
            }
        };
        value.map_or(Ok(()), &mut visit).map_err(|problem| format!("line {number}: {problem}"))?;
    }
    Ok(cut_lines)
}

/// The whole record that a restarted writer added to a half-written line.
fn appended_record(line: &[u8]) -> Option<&RawValue> {
    // The last opening also begins objects within a record, which are no records.
    LINE_OPENINGS[..3].iter().find_map(|opening| {
        let start = line.windows(opening.len()).rposition(|it| it == *opening)?;
        serde_json::from_slice(&line[start..]).ok()
    })
}

/// One of [`each`]'s values as an object of this type.
pub(crate) fn object<'a, T: Deserialize<'a>>(value: &'a RawValue) -> Result<T, String> {
    if !value.get().starts_with('{') {
        return Err("it is not a JSON object".into());
    }
    serde_json::from_str(value.get()).map_err(|error| {
        let place = format!(" at line {} column {}", error.line(), error.column());
        error.to_string().replace(&place, "").chars().take(200).collect()
    })
}
