//! A target's edits to a request. Values keep their bytes, and fields keep their order.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde_json::Value;

use super::{InvalidRequest, RequestBody};
use crate::json::Json;
use crate::json::write::{Next, Quoted, put};

/// Changes to a request's fields, where a dotted name reaches into objects. They apply in the order
/// remove, rename, set.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Edits<'a> {
    pub remove: &'a [String],
    pub rename: &'a BTreeMap<String, String>,
    pub set: &'a BTreeMap<String, Value>,
}

impl<'a> Edits<'a> {
    pub fn new(
        remove: &'a [String],
        rename: &'a BTreeMap<String, String>,
        set: &'a BTreeMap<String, Value>,
    ) -> Self {
        Self { remove, rename, set }
    }

    pub fn is_empty(&self) -> bool {
        self.remove.is_empty() && self.rename.is_empty() && self.set.is_empty()
    }

    /// The top-level fields that the edits give a value.
    pub(crate) fn written_fields(&self) -> impl Iterator<Item = &'a str> {
        self.set.keys().chain(self.rename.values()).map(|name| top_level(name))
    }
}

/// Edits that are worked out for one request.
#[derive(Debug, Default)]
pub(crate) struct OwnedEdits {
    pub(crate) remove: Vec<String>,
    pub(crate) rename: BTreeMap<String, String>,
    pub(crate) set: BTreeMap<String, Value>,
}

impl OwnedEdits {
    pub(crate) fn borrowed(&self) -> Edits<'_> {
        Edits::new(&self.remove, &self.rename, &self.set)
    }
}

/// The top-level field that a dotted name reaches into.
pub(crate) fn top_level(name: &str) -> &str {
    name.split('.').next().unwrap_or(name)
}

/// A value, of which only the objects that an edit reaches into are taken apart.
enum Node<'a> {
    Text(Cow<'a, [u8]>),
    Object(Fields<'a>),
}

#[derive(Default)]
struct Fields<'a>(Vec<(Cow<'a, str>, Node<'a>)>);

impl<'a> Node<'a> {
    fn as_object(&mut self) -> Option<&mut Fields<'a>> {
        if let Self::Text(text) = self
            && Json::new(text).is_object()
        {
            let object = Json::new(text).object();
            let fields = object.entries().filter_map(|(name, value)| {
                Some((name.as_str()?.into_owned().into(), Self::Text(value.text().to_vec().into())))
            });
            let fields = Fields(fields.collect());
            drop(object);
            *self = Self::Object(fields);
        }
        if let Self::Object(fields) = self { Some(fields) } else { None }
    }
}

impl<'a> Fields<'a> {
    fn find(&mut self, name: &str) -> Option<&mut Node<'a>> {
        self.0.iter_mut().rfind(|field| field.0 == name).map(|field| &mut field.1)
    }

    /// The object that holds `path`, and the name there. A name may itself contain a dot.
    fn holder_of<'p>(&mut self, path: &'p str) -> Option<(&mut Self, &'p str)> {
        if self.find(path).is_some() {
            return Some((self, path));
        }
        let (first, rest) = path.split_once('.')?;
        self.find(first)?.as_object()?.holder_of(rest)
    }

    fn take(&mut self, path: &str) -> Option<Node<'a>> {
        let (holder, name) = self.holder_of(path)?;
        holder.0.extract_if(.., |field| field.0 == name).last().map(|field| field.1)
    }

    fn set(&mut self, path: &str, value: Node<'a>) {
        let Some((first, rest)) = path.split_once('.') else {
            self.0.retain(|field| field.0 != path);
            return self.0.push((path.to_owned().into(), value));
        };
        if self.find(first).and_then(Node::as_object).is_none() {
            self.set(first, Node::Object(Self::default()));
        }
        if let Some(within) = self.find(first).and_then(Node::as_object) {
            within.set(rest, value);
        }
    }

    fn rename(&mut self, renames: &'a BTreeMap<String, String>) {
        // The client's own value under the new name was written for that name, so it wins.
        for (from, to) in renames.iter().filter(|(_, to)| !renames.contains_key(*to)) {
            if self.holder_of(to).is_some() {
                self.take(from);
            }
        }
        let nested = renames.iter().filter(|(from, to)| from.contains('.') || to.contains('.'));
        let moved: Vec<_> = nested.filter_map(|(from, to)| Some((to, self.take(from)?))).collect();
        for (name, _) in &mut self.0 {
            if let Some(to) = renames.get(name.as_ref()) {
                *name = to.into();
            }
        }
        moved.into_iter().for_each(|(to, value)| self.set(to, value));
    }

    fn write(&self, out: &mut Vec<u8>) {
        put!(out, "{");
        for (name, value) in &self.0 {
            put!(out, Next, Quoted(name), ":");
            match value {
                Node::Text(text) => out.extend_from_slice(text),
                Node::Object(fields) => fields.write(out),
            }
        }
        put!(out, "}");
    }
}

impl RequestBody {
    /// A copy with `edits` applied.
    pub fn edited(&self, edits: Edits<'_>) -> Result<Self, InvalidRequest> {
        let fields = self.entries().map(|(name, it)| (name.into(), Node::Text(it.text().into())));
        let mut fields = Fields(fields.collect());
        edits.remove.iter().for_each(|path| _ = fields.take(path));
        fields.rename(edits.rename);
        for (path, value) in edits.set {
            fields.set(path, Node::Text(value.to_string().into_bytes().into()));
        }
        let mut json = Vec::with_capacity(self.bytes.len() + 256);
        fields.write(&mut json);
        Self::rewritten(json)
    }
}
