//! Each mistake is reported with its file, its line and what to do.
#![cfg(test)]

use holdgate_config::{ConfigError, ConfigFile, Settings};

fn load(text: &str) -> Result<Settings, ConfigError> {
    let env = |name: &str| match name {
        "KEY" | "SAME_KEY" => Some("sk-a-long-secret".into()),
        "BLANK" => Some(" ".into()),
        _ => None,
    };
    ConfigFile::parse("conf/holdgate.toml".as_ref(), text)?.settings(&env)
}

/// The mistake is on each text's last line.
#[track_caller]
fn assert_reported(cases: &[(&str, &str)]) {
    for (text, advice) in cases {
        let message = load(text).expect_err(text).to_string();
        let place = format!("conf/holdgate.toml:{}: ", text.lines().count());
        assert!(message.starts_with(&place) && message.contains(advice), "{text}\n=> {message}");
    }
}

#[test]
fn a_misspelt_name_gets_a_suggestion() {
    assert_reported(&[
        ("\n[route.support]", "did you mean `routes`?"),
        ("[server]\nlisen = ''", "did you mean `listen`?"),
        ("[server]\ndurability = 'confirm'", "did you mean `confirmed`?"),
        ("[server]\ndefault_provider = 'opnai'", "did you mean `openai`?"),
        ("\n[providers.antropic]", "did you mean `anthropic`?"),
        ("[providers.p]\npreset = 'mistal'", "did you mean `mistral`?"),
        ("[providers.openai]\napi_key = 'x'", "did you mean `api_key_env`?"),
        ("[prices.m]\ninputs = 1", "did you mean `input`?"),
        ("[routes.r]\nmodel = 'opnai/m'", "did you mean `openai`?"),
        ("[routes.r]\nmodel = { model = 'openai/m', remov = [] }", "did you mean `remove`?"),
        ("routes.help.model = 'openai/m'\n[keys.k]\nkey_env = 'KEY'\nroutes = ['halp']", "`help`"),
    ]);
}

#[test]
fn a_bad_value_gets_its_rule() {
    assert_reported(&[
        ("[server]\nlisten = '4000'", "such as 127.0.0.1:4000"),
        ("[server]\nadmin = '127.0.0.1:4000'", "must differ"),
        ("[providers.openai]\ndiscount = 15", "write 0.15 for 15% off"),
        ("[providers.openai]\ndiscount = -0.1", "from 0 to less than 1"),
        ("[providers.openai]\ndiscount = nan", "from 0 to less than 1"),
        ("[server]\nthreads = 0", "from 1 to 1024"),
        ("[server]\nthreads = '4'", "a whole number"),
        ("[routes]\nsupport = 'openai/m'", "must be a table"),
        ("[server]\nmax_body_mib = 2048", "from 1 to 2047"),
        ("[server]\nheader_timeout = 30", "in quotes"),
        ("[server]\ndrain_timeout = '0s'", "longer than 0s"),
        ("[server]\ntls = { cert_file = 'absent.pem', key_file = 'k' }", "conf/absent.pem"),
        ("\n[providers.azure]", "NAME.openai.azure.com"),
        ("[providers.p]\nbase_url = 'localhost:8000'", "https://HOST/v1"),
        ("[providers.p]\nbase_url = 'http://h:99999/v1'", "https://HOST/v1"),
        ("[providers.ollama]\nca_file = 'ca.pem'", "needs an https"),
        ("[providers.openai]\nretries = 6", "from 0 to 5"),
        ("[providers.openai]\nretries = 1000", "from 0 to 5"),
        ("[prices.m]\ninput = 2000000", "per million tokens"),
        ("[prices.m]\ninput = 0.00000015", "not per token"),
        ("[prices.m]\ninput = -1", "negative"),
        ("\n[prices.m]", "set `input` and `output`"),
        ("\n[prices.gpt-4.1]", "quotes"),
        ("\n[routes.gpt-4.1]", "quotes"),
        ("\n[routes.r]", "needs the key `model`"),
        ("[routes.r]\nmodel = 'gpt'", "write `provider/model`"),
        ("[routes.r]\nmodel = { model = 'openai/m', set = { stream = true } }", "`stream`"),
        ("[routes.r]\nmodel = 'openai/m'\ntask_from = 'user'", "`header:NAME`"),
        ("[routes.r]\nmodel = 'openai/m'\ntask_from = 'header:Authorization'", "cannot name a key"),
        ("[keys.k]\nkey_env = 'KEY'\nrate_limit = { calls = 1, period = '2d' }", "1s to 1d"),
        ("[keys.k]\nkey_env = 'KEY'\nspend_limit = { usd = 1, period = '1s' }", "1m to 31d"),
        ("keys.a.key_env = 'KEY'\nkeys.b.key_env = 'SAME_KEY'", "the same value"),
        ("[keys.k]\nkey_env = 'ABSENT'", "$ABSENT, which is unset"),
        ("[keys.k]\nkey_env = 'BLANK'", "$BLANK, which is unset or empty"),
    ]);
}

#[test]
fn a_listener_off_loopback_needs_a_guard_or_consent() {
    assert_reported(&[
        ("[server]\nlisten = '0.0.0.0:4000'", "add a `[keys.NAME]` table"),
        ("keys.k.key_env = 'KEY'\nserver.admin = '[::]:4001'", "HOLDGATE_ADMIN_TOKEN"),
    ]);
    let open = "server.listen = '0.0.0.0:4000'\nserver.admin = '0.0.0.0:4001'";
    for more in
        ["server.allow_anonymous = true", "server.admin_token_env = 'KEY'\nkeys.k.key_env = 'KEY'"]
    {
        load(&format!("{open}\n{more}")).unwrap();
    }
}

#[test]
fn a_pasted_secret_is_not_repeated() {
    for text in [
        "providers.openai.api_key_env = 'sk-pasted-secret'",
        "providers.openai.api_key = 'sk-pasted-secret'",
        "providers.openai = 'sk-pasted-secret'",
        "providers.p.base_url = 'https://user:sk-pasted-secret@host/v1'",
        "keys.app = 'sk-pasted-secret'",
        "keys = ['sk-pasted-secret']",
        "keys.app.key_env = sk-pasted-secret",
    ] {
        let message = load(text).unwrap_err().to_string();
        assert!(!message.contains("pasted"), "{message}");
    }
    let settings = load("providers.openai.api_key_env = 'KEY'\nkeys.k.key_env = 'KEY'").unwrap();
    assert!(!format!("{settings:?}").contains("long-secret"));
}

/// Leaves out the catalog's age, which depends on the day that the test runs.
fn warnings_of(text: &str) -> Vec<String> {
    let warnings = load(text).unwrap().warnings.into_iter();
    warnings.filter(|warning| !warning.starts_with("the price catalog")).collect()
}

#[test]
fn what_is_allowed_but_probably_not_meant_is_a_warning() {
    let priced = "providers.openai.api_key_env = 'KEY'\nroutes.r.model = 'openai/gpt-4o'";
    let limited = "[keys.k]\nkey_env = 'KEY'\nspend_limit = { usd = 1, period = '1d' }";
    for (text, wanted) in [
        ("routes.r.model = 'openai/unheard-of'", "has no price"),
        ("keys.k.key_env = 'KEY'", "has no `api_key_env`"),
        (&format!("{priced}\n{limited}"), "no `routes`"),
    ] {
        let warnings = warnings_of(text);
        assert!(matches!(&warnings[..], [only] if only.contains(wanted)), "{warnings:?}");
    }
    assert_eq!(warnings_of(&format!("{priced}\n{limited}\nroutes = ['r']")), [""; 0]);
}
