//! Requests that no route takes, but whose replies may say what something cost.

mod batch;
mod retrieved;
mod stated;

use http::Method;

pub use self::batch::{BatchLine, BatchResult, BatchStatus};
pub use self::retrieved::Retrieved;
pub use self::stated::{Stated, model_of_request};

/// What there is to learn from the reply to such a request.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Unrouted {
    /// It makes or reads audio or images, and its reply may state the usage.
    Media,
    /// It asks for some other work, such as reranking, and its reply may state the usage.
    Work,
    /// It polls or cancels a stored response, and repeats the usage of the call that began that.
    Response(String),
    /// It polls or cancels one of OpenAI's batches.
    Batch,
    /// It polls or cancels one of Anthropic's batches, whose reply says where the results are.
    MessageBatch(String),
    /// It downloads the file or batch with this id, which may hold a batch's results.
    Results(String),
}

impl Unrouted {
    /// Reads a path below `/v1/`, given as its segments.
    pub fn of(method: &Method, segments: &[&str]) -> Option<Self> {
        let lowered: Vec<_> = segments.iter().map(|it| it.to_ascii_lowercase()).collect();
        let words: Vec<_> = lowered.iter().map(String::as_str).collect();
        let id = |place: usize| segments.get(place).map(|id| String::from(*id));
        Some(match (method.as_str(), &words[..]) {
            ("GET", ["responses", _]) | ("POST", ["responses", _, "cancel"]) => {
                Self::Response(id(1)?)
            }
            ("GET", ["batches", _]) | ("POST", ["batches", _, "cancel"]) => Self::Batch,
            ("GET", ["messages", "batches", _])
            | ("POST", ["messages", "batches", _, "cancel"]) => Self::MessageBatch(id(2)?),
            ("GET", ["messages", "batches", _, "results"]) => Self::Results(id(2)?),
            ("GET", ["files", _, "content"]) => Self::Results(id(1)?),
            ("POST", ["audio", "speech" | "transcriptions" | "translations"] | ["images", _]) => {
                Self::Media
            }
            // A longer path, or one with an id, changes a stored thing and may repeat its usage.
            ("POST", [_]) => Self::Work,
            ("POST", [_, last]) if !last.contains(|it: char| it.is_ascii_digit()) => Self::Work,
            _ => return None,
        })
    }

    /// Whether the request only collects or cancels work that was admitted earlier.
    pub fn collects(&self) -> bool {
        !matches!(self, Self::Media | Self::Work)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_that_repeats_usage_is_never_taken_for_new_work() {
        for (method, path, want) in [
            (Method::POST, "Images/Generations", Some(Unrouted::Media)),
            (Method::POST, "rerank", Some(Unrouted::Work)),
            (Method::POST, "fim/completions", Some(Unrouted::Work)),
            (Method::GET, "responses/resp_A", Some(Unrouted::Response("resp_A".into()))),
            (Method::POST, "batches/batch_1/cancel", Some(Unrouted::Batch)),
            (Method::GET, "messages/batches/b/results", Some(Unrouted::Results("b".into()))),
            (Method::POST, "chat/completions/chatcmpl-a", None),
            (Method::POST, "threads/thread_a/runs/run_a", None),
            (Method::POST, "videos/video_1", None),
            (Method::GET, "responses/resp_A/input_items", None),
            (Method::GET, "rerank", None),
        ] {
            let segments: Vec<_> = path.split('/').collect();
            assert_eq!(Unrouted::of(&method, &segments), want, "{path}");
        }
    }
}
