//! Rewrites genai-prices' conditions on names and URLs as the catalog's own.
//!
//! Look-ahead becomes `not`, and a regex gets a plain prefix in front so that most names never
//! compile it.

use serde_json::{Value, json};

pub(super) fn name(clause: &Value) -> Result<Value, String> {
    for key in ["equals", "starts_with", "ends_with", "contains"] {
        if let Some(text) = clause[key].as_str() {
            return Ok(json!({key: text.to_lowercase()}));
        }
    }
    for (theirs, ours) in [("or", "any"), ("and", "all")] {
        if let Some(clauses) = clause[theirs].as_array() {
            return Ok(json!({ours: clauses.iter().map(name).collect::<Result<Value, _>>()?}));
        }
    }
    regex(clause["regex"].as_str().ok_or("its `match` is of a kind that needs a newer holdgate")?)
}

pub(super) fn url(pattern: &str) -> Result<Value, String> {
    match has_outer_alternatives(pattern) {
        true => regex(&format!("^(?:{pattern})")),
        false => regex(&format!("^{pattern}")),
    }
}

/// Longer than any real pattern, and short enough that rewriting one cannot exhaust the stack.
const LONGEST_PATTERN: usize = 1000;

fn regex(pattern: &str) -> Result<Value, String> {
    if pattern.len() > LONGEST_PATTERN {
        return Err(format!("it has a regex of more than {LONGEST_PATTERN} bytes"));
    }
    let Some(anchored) = pattern.strip_prefix('^').filter(|_| !has_outer_alternatives(pattern))
    else {
        return Ok(json!({"regex": pattern}));
    };
    let (prefix, rest) = literal_start(anchored);
    let start = &anchored[..anchored.len() - rest.len()];
    if let Some((refused, rest)) = look_ahead(rest) {
        let refusal = json!({"not": regex(&format!("^{start}(?:{refused})"))?});
        return Ok(match start.is_empty() && rest.is_empty() {
            true => refusal,
            false => json!({"all": [regex(&format!("^{start}{rest}"))?, refusal]}),
        });
    }
    Ok(match (prefix.is_empty() || prefix != prefix.to_lowercase(), rest) {
        (true, _) => json!({"regex": pattern}),
        (false, "") => json!({"starts_with": prefix}),
        (false, _) => json!({"all": [{"starts_with": prefix}, {"regex": pattern}]}),
    })
}

/// Splits a pattern into the plain text that every match begins with, and the rest.
fn literal_start(pattern: &str) -> (String, &str) {
    let (mut prefix, mut rest) = (String::new(), pattern);
    loop {
        let (letter, length) = match rest.as_bytes() {
            [b'\\', escaped, ..] if escaped.is_ascii_punctuation() => (*escaped, 2),
            [plain, ..] if plain.is_ascii_alphanumeric() || b"_:/-".contains(plain) => (*plain, 1),
            _ => return (prefix, rest),
        };
        if rest[length..].starts_with(['?', '*', '{']) {
            return (prefix, rest);
        }
        prefix.push(letter.into());
        rest = &rest[length..];
    }
}

/// Splits `(?!REFUSED)REST`.
fn look_ahead(pattern: &str) -> Option<(&str, &str)> {
    let inside = pattern.strip_prefix("(?!")?;
    let (end, _) = outer_marks(inside).find(|(_, mark)| *mark == ')')?;
    Some((&inside[..end], &inside[end + 1..]))
}

fn has_outer_alternatives(pattern: &str) -> bool {
    outer_marks(pattern).any(|(_, mark)| mark == '|')
}

/// The `|` and `)` of a pattern that are in no group or class and are not escaped.
fn outer_marks(pattern: &str) -> impl Iterator<Item = (usize, char)> {
    let (mut depth, mut is_in_class, mut is_escaped) = (0_usize, false, false);
    pattern.char_indices().filter(move |(_, letter)| {
        match letter {
            _ if is_escaped => is_escaped = false,
            '\\' => is_escaped = true,
            _ if is_in_class => is_in_class = *letter != ']',
            '[' => is_in_class = true,
            '(' => depth += 1,
            ')' if depth > 0 => depth -= 1,
            ')' | '|' => return depth == 0,
            _ => {}
        }
        false
    })
}
