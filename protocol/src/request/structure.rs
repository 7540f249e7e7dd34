//! Whether a request leaves the form of its answer open.

use super::RequestBody;

impl RequestBody {
    /// Whether it demands JSON or a tool call, in Chat, Responses or Messages.
    pub fn demands_structure(&self) -> bool {
        let formats = [
            self.get("response_format"),
            self.get("text").get("format"),
            self.get("output_config").get("format"),
        ];
        let choice = self.get("tool_choice");
        let chosen = choice.get("type");
        let mut kinds = formats.into_iter().map(|format| format.get("type"));
        kinds.any(|kind| kind.is("json_schema") || kind.is("json_object"))
            || choice.is("required")
            || ["function", "tool", "any"].iter().any(|kind| chosen.is(kind))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_json_or_a_forced_tool_is_structure() {
        for (json, wanted) in [
            (r#"{"response_format": {"type": "json_object"}}"#, true),
            (r#"{"text": {"format": {"type": "json_schema"}}}"#, true),
            (r#"{"output_config": {"format": {"type": "json_schema"}}}"#, true),
            (r#"{"tool_choice": "required"}"#, true),
            (r#"{"tool_choice": {"type": "tool", "name": "tag"}}"#, true),
            (r#"{"response_format": {"type": "text"}, "tool_choice": {"type": "auto"}}"#, false),
            (r#"{"text": "json_schema", "tool_choice": 3, "response_format": []}"#, false),
            ("{}", false),
        ] {
            let body = RequestBody::parse(json.into(), 64).unwrap();
            assert_eq!(body.demands_structure(), wanted, "{json}");
        }
    }
}
