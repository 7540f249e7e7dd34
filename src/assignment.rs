//! `KEY=VALUE` arguments, which set the keys of a route, a plan, a contract or a client key under the
//! names that they have in the file.

use std::str::FromStr;

use serde_json::{Map, Value, json};

/// The keys whose value is a list, which may be written with commas.
const LISTS: [&str; 7] =
    ["agents", "fallback_on", "fallbacks", "fields", "remove", "remove_headers", "routes"];
/// The keys whose value is text even where it looks like a number.
const TEXTS: [&str; 5] = ["agent", "extract", "judge", "name", "route"];
/// The tables whose own keys may hold dots.
const FREELY_NAMED: [&str; 3] = ["rename", "set", "tags"];
const MOST_PARTS: usize = 8;

#[derive(Clone, Debug)]
pub(crate) struct Assignment {
    tables: Vec<String>,
    key: String,
    /// `None` removes the key.
    value: Option<Value>,
}

impl FromStr for Assignment {
    type Err = &'static str;

    fn from_str(argument: &str) -> Result<Self, Self::Err> {
        const FORM: &str =
            "write KEY=VALUE, with the key as in holdgate.toml, or KEY= to remove it";
        let (path, text) = argument.split_once('=').ok_or(FORM)?;
        let (mut tables, mut key, text) = (Vec::<String>::new(), path.trim(), text.trim());
        while let Some((table, rest)) = key.split_once('.')
            && !tables.last().is_some_and(|it| FREELY_NAMED.contains(&it.as_str()))
        {
            tables.push(table.into());
            key = rest;
        }
        if key.is_empty() || tables.iter().any(String::is_empty) || tables.len() >= MOST_PARTS {
            return Err(FORM);
        }
        let table = tables.last().map(String::as_str);
        let value = match (table, serde_json::from_str::<Value>(text)) {
            _ if text.is_empty() => None,
            (_, Ok(quoted @ Value::String(_))) if !LISTS.contains(&key) => Some(quoted),
            (Some("set"), parsed) => Some(parsed.unwrap_or_else(|_| text.into())),
            (Some("tags" | "rename"), _) => Some(text.into()),
            (_, Ok(list @ Value::Array(_))) if LISTS.contains(&key) => Some(list),
            _ if LISTS.contains(&key) => Some(text.split(',').map(str::trim).collect()),
            (_, Ok(value)) if !TEXTS.contains(&key) => Some(value),
            _ => Some(text.into()),
        };
        Ok(Self { tables, key: key.into(), value })
    }
}

/// Returns the table `base` with each assignment made, in order.
pub(crate) fn assign(base: Value, assignments: &[Assignment]) -> Map<String, Value> {
    let mut whole = if let Value::Object(table) = base { table } else { Map::new() };
    assignments.iter().for_each(|it| it.make(&mut whole, &it.tables));
    whole
}

impl Assignment {
    fn make(&self, table: &mut Map<String, Value>, below: &[String]) {
        let Some((name, rest)) = below.split_first() else {
            match &self.value {
                Some(value) => table.insert(self.key.clone(), value.clone()),
                None => table.remove(&self.key),
            };
            return;
        };
        let mut inner = match table.remove(name) {
            Some(Value::Object(inner)) => inner,
            // A target is written as its model alone until it has edits.
            Some(Value::String(model)) => Map::from_iter([("model".into(), json!(model))]),
            _ => Map::new(),
        };
        self.make(&mut inner, rest);
        if !inner.is_empty() {
            table.insert(name.clone(), inner.into());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_value_gets_the_type_that_its_key_has_in_the_file() {
        let base = json!({"model": "p/large", "task_from": "header:x"});
        for (argument, key, want) in [
            ("margin=0.05", "margin", json!(0.05)),
            ("outcome_window= 1h", "outcome_window", json!("1h")),
            ("route=2024", "route", json!("2024")),
            ("fallbacks=p/a, p/b", "fallbacks", json!(["p/a", "p/b"])),
            ("routes=[\"a,b\"]", "routes", json!(["a,b"])),
            ("tags.cost.center=42", "tags", json!({"cost.center": "42"})),
            ("tags.team=", "tags", json!(null)),
            ("budget.enforce=true", "budget", json!({"enforce": true})),
            ("model.set.a.b=0", "model", json!({"model": "p/large", "set": {"a.b": 0}})),
            ("task_from=", "task_from", json!(null)),
        ] {
            let made = Value::from(assign(base.clone(), &[argument.parse().unwrap()]));
            assert_eq!(made[key], want, "{argument}");
        }
        for wrong in ["margin", "=1", "a..b=1", &format!("{}=1", "a.".repeat(100_000) + "a")] {
            assert!(wrong.parse::<Assignment>().is_err());
        }
    }
}
