//! The executable, run as a server between real sockets.
#![cfg(test)]
#![cfg(unix)]

mod harness;
mod scene;
mod stage;

mod admin_api;
mod assignment;
mod audits;
mod automation;
mod backup;
mod client_keys;
mod commands;
mod config_changes;
mod contracts;
mod crash;
mod dashboard;
mod data_folder;
mod embedded;
mod explanations;
mod fallbacks;
mod finance;
mod forecasts;
mod full_disk;
mod grade;
mod imports;
mod intake;
mod judges;
mod label_error;
mod labels;
mod life;
mod limits;
mod load;
mod login;
mod memory_budget;
mod metering;
mod monitoring;
mod outcomes;
mod overload;
mod overview;
mod passthrough;
mod prices;
mod promotions;
mod provider_api;
mod refusals;
mod released;
mod replay;
mod retention;
mod routing;
mod savings;
mod secrets;
mod shadow;
mod signals;
mod strain;
mod streams;
mod tls;
