//! A stored response that a client fetches again, as it does to poll a background call.

use crate::api::Api;
use crate::json::Object;
use crate::reader::ReplyReader;
use crate::reply::Progress;

#[derive(Debug)]
#[non_exhaustive]
pub struct Retrieved {
    pub reader: ReplyReader,
    /// Whether the work is over, so that its usage is final.
    pub is_finished: bool,
    pub is_background: bool,
}

impl Default for Retrieved {
    fn default() -> Self {
        let reader = ReplyReader::new(Some(Api::Responses));
        Self { reader, is_finished: false, is_background: false }
    }
}

impl Retrieved {
    pub fn document(&mut self, json: &[u8]) {
        let fields = Object::parse(json).unwrap_or_default();
        self.is_background = fields.get("background").is_true();
        self.is_finished =
            matches!(&*fields.word("status"), "completed" | "incomplete" | "failed" | "cancelled");
        if self.is_finished {
            self.reader.document(json);
        }
    }

    /// Reads one event of a stream that was resumed, which only a background call's can be.
    pub fn event(&mut self, data: &[u8]) {
        self.reader.event(data);
        self.is_background = true;
        self.is_finished =
            matches!(self.reader.progress(), Progress::Complete | Progress::FailedWithUsage);
    }
}
