//! A value that fits a JSON Schema's types, for structured output and tool arguments.

use serde_json::{Value, json};

use super::call::items;

/// A schema can refer to itself, so both the depth and the work are bounded.
const MAX_DEPTH: usize = 24;
const MAX_STEPS: usize = 10_000;

/// Every free string in it is `word`.
pub(super) fn example(schema: &Value, word: &str) -> Value {
    Builder { root: schema, word, steps: 0 }.build(schema, 0).unwrap_or_default()
}

struct Builder<'a> {
    root: &'a Value,
    word: &'a str,
    steps: usize,
}

impl Builder<'_> {
    /// `None` at a bound, so that the nearest array or union can end the recursion validly.
    fn build(&mut self, schema: &Value, depth: usize) -> Option<Value> {
        self.steps += 1;
        if depth > MAX_DEPTH || self.steps > MAX_STEPS {
            return None;
        }
        let depth = depth + 1;
        if let Some(reference) = schema["$ref"].as_str() {
            return self.build(self.root.pointer(reference.strip_prefix('#')?)?, depth);
        }
        if let Some(choices) = ["anyOf", "oneOf", "allOf"].iter().find_map(|key| schema.get(key)) {
            return items(choices).iter().find_map(|choice| self.build(choice, depth));
        }
        let allowed = items(&schema["enum"]);
        let listed = allowed.iter().find(|value| *value == self.word).or(allowed.first());
        if let Some(value) = schema.get("const").or(listed) {
            return Some(value.clone());
        }
        let kind = &schema["type"];
        let untyped = if schema["properties"].is_object() { "object" } else { "string" };
        Some(match items(kind).first().unwrap_or(kind).as_str().unwrap_or(untyped) {
            "object" => {
                let properties = schema["properties"].as_object().into_iter().flatten();
                properties
                    .map(|(name, schema)| Some((name.as_str(), self.build(schema, depth)?)))
                    .collect::<Option<Value>>()?
            }
            "array" => self.build(&schema["items"], depth).into_iter().collect(),
            "integer" | "number" => {
                schema.get("minimum").or(schema.get("maximum")).cloned().unwrap_or(json!(1))
            }
            "boolean" => json!(self.word == super::RIGHT),
            "null" => Value::Null,
            _ => json!(self.word),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_type_gets_a_value() {
        let schema = json!({"type": "object", "$defs": {"n": {"type": "integer", "minimum": 3}},
            "properties": {
                "text": {"type": ["string", "null"]},
                "list": {"type": "array", "items": {"$ref": "#/$defs/n"}},
                "flag": {"anyOf": [{"type": "boolean"}, {"type": "null"}]},
                "unit": {"enum": ["c", "f"]},
        }});
        let want = json!({"text": "wrong", "list": [3], "flag": false, "unit": "c"});
        assert_eq!(example(&schema, "wrong"), want);
    }

    #[test]
    fn a_recursive_schema_ends() {
        let children = json!({"type": "array", "items": {"$ref": "#"}});
        let tree = json!({"properties": {"children": children}});
        assert!(example(&tree, "right").to_string().contains(r#"{"children":[]}"#));
        let endless = json!({"anyOf": vec![json!({"$ref": "#"}); 50]});
        assert_eq!(example(&endless, "right"), Value::Null);
    }
}
