//! Finds the sealed state in a reply that is not translated.

use std::sync::LazyLock;

use memchr::memmem::Finder;

use super::{Seal, markers, sealed_value, within};
use crate::api::Api;
use crate::json::patch::Patch;
use crate::json::{Json, Object};

/// The fields of a reply or an event that lead to sealed state. A tool's arguments lie elsewhere,
/// so a `signature` among them is left alone.
const PATHS: [&str; 12] = [
    "response",
    "output",
    "item",
    "message",
    "content",
    "content_block",
    "delta",
    "choices",
    "tool_calls",
    "reasoning_details",
    "candidates",
    "parts",
];
/// Sealed state lies no deeper than this.
const DEEPEST: u8 = 6;

/// A searcher for each marker, in the order of [`Api::ALL`]. A Responses item without sealed state
/// still has an id that only its provider knows.
static FINDERS: LazyLock<Vec<Vec<Finder<'static>>>> = LazyLock::new(|| {
    let finders = |&api: &Api| match api {
        Api::Responses => vec![Finder::new(r#""item""#), Finder::new(r#""output""#)],
        _ => markers(api).iter().map(Finder::new).collect(),
    };
    Api::ALL.iter().map(finders).collect()
});

/// Shows `visit` each object that may be sealed in `bytes`, which are a document or whole events.
fn visit_objects<'a>(api: Api, bytes: &'a [u8], visit: &mut impl FnMut(&Object<'a>)) {
    let finders = FINDERS.get(api as usize).into_iter().flatten();
    let may_hold_any = |text| finders.clone().any(|it: &Finder<'_>| it.find(text).is_some());
    if !may_hold_any(bytes) {
        return;
    }
    let document = Json::new(bytes.trim_ascii());
    if document.is_object() || document.is_array() {
        return descend(document, DEEPEST, visit);
    }
    let lines = bytes.split(|byte| b"\r\n".contains(byte));
    for data in lines.filter_map(|line| line.strip_prefix(b"data:")).filter(|it| may_hold_any(it)) {
        descend(Json::new(data.trim_ascii()), DEEPEST, visit);
    }
}

fn descend<'a>(value: Json<'a>, room: u8, visit: &mut impl FnMut(&Object<'a>)) {
    let Some(room) = room.checked_sub(1) else { return };
    let objects = value.items().chain(Some(value)).filter(|it| it.is_object());
    for object in objects.map(Json::object) {
        visit(&object);
        PATHS
            .iter()
            .filter_map(|name| object.get(name).given())
            .for_each(|it| descend(it, room, visit));
    }
}

/// Shows `note` each sealed value and each id of a stored item in a document or in whole events.
pub fn made_in(api: Api, bytes: &[u8], mut note: impl FnMut(&[u8])) {
    visit_objects(api, bytes, &mut |object| {
        let is_an_item = api == Api::Responses && object.get("type").is_string();
        let id = if is_an_item { object.get("id") } else { Json::NULL };
        [sealed_value(api, object), id].into_iter().filter_map(within).for_each(&mut note);
    });
}

/// A document or whole events with `seal` in front of each sealed value, or `None` if there is none.
pub fn with_seals(api: Api, bytes: &[u8], seal: Seal) -> Option<Vec<u8>> {
    let mut patch = Patch::new(bytes);
    visit_objects(api, bytes, &mut |object| {
        let value = sealed_value(api, object);
        if within(value).is_some() {
            patch.replace_start(value, 0, &seal.0);
        }
    });
    patch.applied()
}
