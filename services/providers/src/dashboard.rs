//! The page that shows the calls and sets the answers. Its files are in `dashboard/`.

use axum::Router;
use axum::http::header;
use axum::routing::get;

/// The page loads nothing but its own files, and no other site may frame it.
const POLICY: &str = "default-src 'self'; base-uri 'none'; frame-ancestors 'none'";

const FILES: [(&str, &str, &str); 3] = [
    ("/", "text/html; charset=utf-8", include_str!("../dashboard/index.html")),
    ("/dashboard.css", "text/css; charset=utf-8", include_str!("../dashboard/dashboard.css")),
    ("/dashboard.js", "text/javascript; charset=utf-8", include_str!("../dashboard/dashboard.js")),
];

pub(crate) fn routes() -> Router {
    FILES.into_iter().fold(Router::new(), |routes, (path, kind, text)| {
        let headers = [(header::CONTENT_TYPE, kind), (header::CONTENT_SECURITY_POLICY, POLICY)];
        routes.route(path, get((headers, text)))
    })
}
