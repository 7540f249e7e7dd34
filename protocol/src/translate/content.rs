//! The parts that a message is made of.

use std::borrow::Cow;

use memchr::memmem;

use crate::json::write::{Piece, Text, put};
use crate::json::{Json, Object};

pub(super) struct Part<'a> {
    pub(super) content: Content<'a>,
    pub(super) marker: Option<Marker<'a>>,
}

pub(super) enum Content<'a> {
    Text(Text<'a>),
    Image {
        source: Source<'a>,
        detail: Option<Json<'a>>,
    },
    Document {
        source: Source<'a>,
        name: Option<Text<'a>>,
    },
    /// The id and the name are those that the provider gets.
    Call {
        id: String,
        name: String,
        arguments: Arguments<'a>,
    },
    /// An item of the provider's own, as it made it.
    Sealed(Vec<u8>),
}

/// Asks for the prompt to be cached up to here.
#[derive(Clone, Copy)]
pub(super) enum Marker<'a> {
    /// Anthropic's `cache_control`, which clients of Chat also send.
    Control(Json<'a>),
    /// OpenAI's `prompt_cache_breakpoint`.
    Breakpoint,
}

pub(super) enum Source<'a> {
    Url(Text<'a>),
    Base64 { media_type: Text<'a>, data: Text<'a> },
}

pub(super) enum Arguments<'a> {
    Object(Json<'a>),
    /// JSON within a string, which need not be valid.
    Text(Text<'a>),
    /// The input of a free-form tool, which the provider knows as a function with one argument.
    FreeForm(Text<'a>),
}

impl<'a> From<Content<'a>> for Part<'a> {
    fn from(content: Content<'a>) -> Self {
        Self { content, marker: None }
    }
}

impl<'a> Part<'a> {
    /// A part with the cache marker of the object that it was read from.
    pub(super) fn marked(content: Content<'a>, object: &Object<'a>) -> Self {
        Self { content, marker: Marker::of(object) }
    }

    pub(super) fn as_text(&self) -> Option<&Text<'a>> {
        if let Content::Text(text) = &self.content { Some(text) } else { None }
    }

    /// The text of all the parts, with a blank line between two.
    pub(super) fn joined<'p>(parts: impl IntoIterator<Item = &'p Self>) -> Text<'a>
    where
        'a: 'p,
    {
        let mut joined = Text::default();
        parts.into_iter().filter_map(Self::as_text).for_each(|text| joined.add_paragraph(text));
        joined
    }
}

impl<'a> Marker<'a> {
    pub(super) fn of(object: &Object<'a>) -> Option<Self> {
        let breakpoint = || object.get("prompt_cache_breakpoint").given().map(|_| Self::Breakpoint);
        object.get("cache_control").given().map(Self::Control).or_else(breakpoint)
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Control(_) => "cache_control",
            Self::Breakpoint => "prompt_cache_breakpoint",
        }
    }

    pub(super) fn as_control(self) -> Json<'a> {
        match self {
            Self::Control(control) => control,
            Self::Breakpoint => Json::new(br#"{"type":"ephemeral"}"#),
        }
    }
}

impl<'a> Source<'a> {
    /// Reads a web address or a `data:` URL.
    pub(super) fn of_url(url: Json<'a>) -> Option<Self> {
        let [b'"', within @ .., b'"'] = url.text() else { return None };
        let inline = within.strip_prefix(b"data:").and_then(|rest| {
            let (head, data) = rest.split_at(memmem::find(rest, b";base64,")? + ";base64,".len());
            let media_type = head.split(|byte| *byte == b';').next()?;
            let [media_type, data] = [media_type, data].map(Text::from_escaped);
            Some(Self::Base64 { media_type, data })
        });
        inline.or_else(|| Some(Self::Url(Text::from_escaped(within))))
    }

    /// Reads OpenAI's `file_data`, which is a PDF's bare base64 where it is not a `data:` URL.
    pub(super) fn of_file_data(data: Json<'a>) -> Option<Self> {
        Some(match Self::of_url(data)? {
            Self::Url(data) => Self::Base64 { media_type: Text::plain("application/pdf"), data },
            inline => inline,
        })
    }
}

/// A source is written as a URL, as OpenAI's APIs want it.
impl Piece for Source<'_> {
    fn put(&self, out: &mut Vec<u8>) {
        match self {
            Self::Url(url) => put!(out, url),
            Self::Base64 { media_type, data } => {
                put!(out, "\"data:", media_type.escaped(), ";base64,", data.escaped(), "\"");
            }
        }
    }
}

impl<'a> Arguments<'a> {
    /// Reads the `arguments` of OpenAI's APIs, which some servers give as an object.
    pub(super) fn of(value: Json<'a>) -> Self {
        match Text::of(value).filter(|text| !text.is_blank()) {
            Some(text) => Self::Text(text),
            None => Self::Object(if value.is_object() { value } else { Json::new(b"{}") }),
        }
    }

    pub(super) fn as_text(&self) -> Text<'a> {
        match self {
            Self::Text(text) => text.clone(),
            _ => Text::plain(&String::from_utf8_lossy(&self.as_object())),
        }
    }

    /// Text that is no JSON object is kept whole, as the value of `arguments`.
    pub(super) fn as_object(&self) -> Cow<'a, [u8]> {
        let (name, text) = match self {
            Self::Object(object) => return object.text().into(),
            Self::FreeForm(text) => ("input", text),
            Self::Text(text) => match text.unescaped() {
                Some(json) if Object::parse(json.as_bytes()).is_some() => {
                    return json.into_bytes().into();
                }
                _ => ("arguments", text),
            },
        };
        let mut object = Vec::new();
        put!(&mut object, "{\"", name, "\":", text, "}");
        object.into()
    }
}
