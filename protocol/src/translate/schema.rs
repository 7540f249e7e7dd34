//! The two vendors' rules for a JSON schema that is enforced.
//!
//! Both demand `additionalProperties: false` on every object. OpenAI also demands that every
//! property is required, and otherwise takes the schema only as guidance.

use crate::json::patch::Patch;
use crate::json::{Json, Object};

/// No vendor takes a schema that nests deeper, so the rest is left for the provider to refuse.
const DEEPEST: u8 = 32;

fn visit_objects<'a>(schema: Json<'a>, room: u8, visit: &mut impl FnMut(Json<'a>, &Object<'a>)) {
    let (fields, Some(room)) = (schema.object(), room.checked_sub(1)) else { return };
    if fields.get("properties").is_object() {
        visit(schema, &fields);
    }
    for (keyword, value) in fields.entries() {
        let within: Vec<_> = match keyword.as_str().as_deref() {
            Some("properties" | "$defs" | "definitions") => {
                value.object().entries().map(|(_, schema)| schema).collect()
            }
            Some("anyOf" | "oneOf" | "allOf" | "prefixItems") => value.items().collect(),
            Some("items") => vec![value],
            _ => continue,
        };
        within.into_iter().for_each(|schema| visit_objects(schema, room, visit));
    }
}

/// Whether OpenAI can enforce the schema.
pub(super) fn is_strict_for_openai(schema: Json<'_>) -> bool {
    let mut is_strict = true;
    visit_objects(schema, DEEPEST, &mut |_, object| {
        let properties = object.get("properties").object().entries().count();
        is_strict &= object.get("additionalProperties").as_bool() == Some(false)
            && object.get("required").items().count() == properties;
    });
    is_strict
}

/// The schema with no further properties allowed where it does not say, or `None` if it always says.
pub(super) fn closed(schema: Json<'_>) -> Option<Vec<u8>> {
    let mut patch = Patch::new(schema.text());
    visit_objects(schema, DEEPEST, &mut |whole, object| {
        if object.get("additionalProperties").is_null() {
            patch.replace_start(whole, 0, br#""additionalProperties":false,"#);
        }
    });
    patch.applied()
}
