//! The style sheet, the scripts and the icon, compiled into the executable.

use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;

use crate::error::ApiError;
use crate::input::Name;

const STYLE: &str = concat!(
    include_str!("../../assets/style/theme.css"),
    include_str!("../../assets/style/frame.css"),
    include_str!("../../assets/style/content.css"),
    include_str!("../../assets/style/tables.css"),
    include_str!("../../assets/style/controls.css"),
    include_str!("../../assets/style/charts.css"),
    include_str!("../../assets/style/review.css"),
    include_str!("../../assets/style/spend.css"),
    include_str!("../../assets/style/checklist.css"),
    include_str!("../../assets/style/advice.css"),
    include_str!("../../assets/style/widths.css"),
    include_str!("../../assets/style/manage.css"),
);
const SCRIPT: &str = "text/javascript; charset=utf-8";
const FILES: &[(&str, &str, &str)] = &[
    ("dashboard.css", "text/css; charset=utf-8", STYLE),
    ("api.js", SCRIPT, include_str!("../../assets/api.js")),
    ("arms.js", SCRIPT, include_str!("../../assets/arms.js")),
    ("audit.js", SCRIPT, include_str!("../../assets/audit.js")),
    ("dashboard.js", SCRIPT, include_str!("../../assets/dashboard.js")),
    ("fields.js", SCRIPT, include_str!("../../assets/fields.js")),
    ("forms.js", SCRIPT, include_str!("../../assets/forms.js")),
    ("labelling.js", SCRIPT, include_str!("../../assets/labelling.js")),
    ("manage.js", SCRIPT, include_str!("../../assets/manage.js")),
    ("morph.js", SCRIPT, include_str!("../../assets/morph.js")),
    ("planner.js", SCRIPT, include_str!("../../assets/planner.js")),
    ("reconcile.js", SCRIPT, include_str!("../../assets/reconcile.js")),
    ("review.js", SCRIPT, include_str!("../../assets/review.js")),
    ("icon.svg", "image/svg+xml", include_str!("../../assets/icon.svg")),
];

pub(super) async fn file(Name(name): Name) -> Result<impl IntoResponse, ApiError> {
    let found = FILES.iter().copied().find(|(known, ..)| *known == name);
    let (_, kind, text) = found.ok_or_else(|| ApiError::not_found("there is no such file"))?;
    Ok(([(CONTENT_TYPE, kind)], text))
}
