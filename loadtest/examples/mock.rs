//! Runs the mock provider until it is stopped, and prints its base URL first.
//!
//! ```sh
//! cargo run -p holdgate-loadtest --example mock -- 127.0.0.1:9000
//! curl -X PUT 127.0.0.1:9000/mock/models/small -d '{"success_rate": 0.7, "latency_ms": 20}'
//! curl 127.0.0.1:9000/mock/totals
//! ```

use std::process::ExitCode;

use holdgate_loadtest::MockProvider;

#[tokio::main]
async fn main() -> ExitCode {
    let address = std::env::args_os().nth(1).unwrap_or_else(|| "127.0.0.1:0".into());
    let Ok(listen) = address.to_string_lossy().parse() else {
        eprintln!("usage: mock [ADDRESS], such as 127.0.0.1:9000; the default is a free port");
        return ExitCode::from(2);
    };
    match MockProvider::start(listen).await {
        Ok(mock) => {
            println!("{}", mock.base_url());
            std::future::pending().await
        }
        Err(error) => {
            eprintln!("cannot listen on {listen}: {error}");
            ExitCode::FAILURE
        }
    }
}
