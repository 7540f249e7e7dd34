//! Stand-ins for both ends of a gateway, on loopback and with no key.
//!
//! - [`MockProvider`] answers like OpenAI and Anthropic, with a quality and a cost you choose.
//! - [`ScriptedProvider`] sends exactly the bytes, pauses and faults that a test dictates.
//! - [`Client`] makes single requests, and [`Traffic`] runs whole jobs with their outcomes.
//! - [`Load`] starts jobs on a schedule and times them, and a [`Reconciliation`] then compares the
//!   gateway's ledger with what the mock counted.
//!
//! ```
//! use holdgate_loadtest::{Behaviour, Client, MockProvider};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let mock = MockProvider::start("127.0.0.1:0".parse()?).await?;
//! mock.set_model("weak", Behaviour { success_rate: 0.0, ..Behaviour::default() });
//!
//! let url = format!("{}/completions", mock.base_url());
//! let request = serde_json::json!({"model": "weak", "prompt": "2 + 2?"});
//! assert_eq!(Client::new().post(&url, &request).await?.json()["choices"][0]["text"], "wrong");
//! # Ok(())
//! # }
//! ```

mod client;
mod deployment;
mod listener;
mod load;
mod mock;
mod reconciliation;
mod scripted;
mod seed;
mod traffic;

pub use client::{Answer, Client, ClientError, StreamedAnswer};
pub use deployment::{Deployment, DeploymentError};
pub use load::{Load, LoadReport, parse_time};
pub use mock::{Account, Behaviour, BillFormat, MockProvider, ModelTotals};
pub use reconciliation::{Books, Reconciliation};
pub use scripted::{Received, Reply, ScriptedProvider};
pub use traffic::{FinishedJob, Traffic, TrafficError, TrafficTotals};
