//! The presets, defaults and examples in `docs/configuration.md` are the real ones.
#![cfg(test)]

use std::time::Duration;

use holdgate_config::{ConfigFile, Durability, Settings};

const MANUAL: &str = include_str!("../../docs/configuration.md");

fn load(text: &str) -> Settings {
    let env = |name: &str| name.ends_with("KEY").then(|| format!("a-long-enough-value-of-{name}"));
    ConfigFile::parse("conf/holdgate.toml".as_ref(), text).unwrap().settings(&env).unwrap()
}

#[test]
fn each_preset_has_its_url_key_header_usage_option_and_prices() {
    let section = MANUAL.split("### Presets").nth(1).unwrap().split("\n## ").next().unwrap();
    let rows: Vec<_> = section.lines().filter(|line| line.contains("` | `http")).collect();
    assert_eq!(rows.len(), 12);
    for row in rows {
        let cells: Vec<_> = row.split('`').collect();
        let (name, url) = (cells[1], cells[3]);
        let settings = load(&format!("providers.{name}.api_key_env = 'KEY'"));
        let provider = &settings.providers[name];
        let header = if row.contains("x-api-key") { "x-api-key" } else { "authorization" };
        assert_eq!(provider.base_url(), url);
        assert_eq!(provider.credential.as_ref().unwrap().0, header, "{name}");
        assert_eq!(provider.include_usage, !row.contains("include_usage = false"), "{name}");
        let catalog = settings.prices.catalog();
        let has_prices = provider.catalog_id.as_ref().is_some_and(|id| catalog.has_provider(id));
        assert_eq!(has_prices, !row.contains("no catalog prices"), "{name}");
    }
}

#[test]
fn a_provider_with_another_name_is_known_by_its_host() {
    for (url, header, catalog) in [
        ("https://acme.openai.azure.com/openai/v1", "api-key", Some("azure")),
        ("https://api.anthropic.com/v1", "x-api-key", Some("anthropic")),
        ("https://api.together.xyz/v1", "authorization", Some("together")),
        ("https://api.anthropic.com.example/v1", "authorization", None),
    ] {
        let settings =
            load(&format!("providers.p = {{ base_url = '{url}', api_key_env = 'KEY' }}"));
        let provider = &settings.providers["p"];
        assert_eq!(provider.credential.as_ref().unwrap().0, header, "{url}");
        assert_eq!(provider.catalog_id.as_deref(), catalog, "{url}");
    }
}

#[test]
fn an_empty_file_is_a_loopback_proxy_for_openai() {
    let Settings { server, default_provider, .. } = load("");
    assert_eq!(
        [server.listen, server.admin].map(|it| it.to_string()),
        ["127.0.0.1:4000", "127.0.0.1:4001"]
    );
    assert_eq!(server.data_dir.to_str(), Some("conf/holdgate-data"));
    assert_eq!(server.durability, Durability::Batched);
    assert_eq!(
        [server.max_body_bytes, server.max_nesting, server.max_connections],
        [64 << 20, 128, 10_000]
    );
    assert_eq!(server.request_buffer_bytes, 512 << 20);
    assert_eq!(load("server.max_body_mib = 600").server.request_buffer_bytes, 600 << 20);
    let timeouts = [server.header_timeout, server.send_timeout, server.drain_timeout];
    assert_eq!(timeouts, [75, 300, 300].map(Duration::from_secs));
    let provider = default_provider.unwrap();
    assert_eq!(provider.base_url(), "https://api.openai.com/v1");
    assert_eq!((provider.credential.is_none(), provider.retries), (true, 0));
    let timeouts = [provider.connect_timeout, provider.first_byte_timeout, provider.idle_timeout];
    assert_eq!(timeouts, [10, 600, 600].map(Duration::from_secs));
}

#[test]
fn every_example_loads_without_a_warning() {
    let examples: Vec<_> = MANUAL.split("```toml").skip(1).collect();
    assert!(examples.len() >= 3);
    for example in examples {
        let Settings { warnings, prices, .. } = load(example.split("```").next().unwrap());
        assert_eq!(warnings, Vec::from_iter(prices.catalog().age_warning(jiff::Timestamp::now())));
    }
}
