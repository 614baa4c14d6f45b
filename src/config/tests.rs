use super::*;

fn parse(text: &str) -> Result<Config, String> {
    Config::parse(text, Some(Path::new("/etc/postroom/postroom.toml")), Path::new("/etc/postroom")).map_err(|e| e.0)
}

const IMAP: &str = "[[source]]\nkind = \"imap\"\nhost = \"mail.example.com\"\nusername = \"sam@example.com\"\n";

#[test]
fn only_what_a_kind_cannot_work_without_is_required() {
    let config = parse(&format!("{IMAP}password = {{ env = \"P\" }}")).unwrap();
    let SourceConfig::Imap(imap) = &config.sources[0].config else { panic!("not IMAP") };
    assert_eq!((imap.endpoint().port, imap.endpoint().tls), (993, value::Tls::Implicit));
    assert_eq!(config.sources[0].name, "imap");
    assert_eq!(config.owner.addresses, ["sam@example.com"]);
    assert_eq!(config.data_dir, Path::new("/etc/postroom/data"));
}

#[test]
fn an_unknown_key_names_its_line_and_the_nearest_valid_key() {
    for (text, line, nearest) in [
        (format!("{IMAP}pasword = \"x\""), 5, "password"),
        (format!("{IMAP}password = \"x\"\nnmae = \"a\""), 6, "name"),
        (format!("{IMAP}password = {{ evn = \"P\" }}"), 5, "env"),
        ("mode = \"act\"\n[[sources]]\nkind = \"imap\"".into(), 2, "source"),
        ("[owner]\ntime_zone = \"UTC\"".into(), 2, "timezone"),
        ("[[notify]]\nknid = \"webhook\"".into(), 2, "kind"),
    ] {
        let error = parse(&text).unwrap_err();
        assert!(error.contains(&format!("line {line}:")) && error.ends_with(&format!("`{nearest}`")), "{error}");
    }
}

#[test]
fn a_top_level_key_that_is_added_at_the_end_is_sent_to_the_top() {
    assert!(
        parse(&format!("{IMAP}password = \"x\"\ndata_dir = \"here\"")).unwrap_err().contains("above the first table")
    );
}

#[test]
fn an_error_never_quotes_a_secret() {
    for line in ["password = 73519284", "password = \"73519284", "password = x73519284"] {
        let error = parse(&format!("{IMAP}{line}")).unwrap_err();
        assert!(error.contains("line 5") && !error.contains("73519284"), "{error}");
    }
}

#[test]
fn credentials_travel_unencrypted_only_to_loopback_unless_allowed() {
    let plain = format!("{IMAP}password = \"x\"\ntls = \"none\"\n");
    assert!(parse(&plain).unwrap_err().contains("allow_plaintext"));
    assert!(parse(&plain.replace("mail.example.com", "localhost")).is_ok());
    assert!(parse(&format!("{plain}allow_plaintext = true")).is_ok());
    assert!(
        parse("[[notify]]\nkind = \"webhook\"\nurl = \"http://example.com/x\"")
            .unwrap_err()
            .contains("allow_plaintext")
    );
}

#[test]
fn two_sources_cannot_read_one_mailbox() {
    let source = |name| format!("{IMAP}password = \"x\"\nshared = true\nname = \"{name}\"\n");
    let twice = source("a") + &source("b");
    assert!(parse(&twice).unwrap_err().contains("the same mailbox"));
    assert!(parse(&format!("{twice}folder = \"Support\"")).is_ok());
}

#[test]
fn a_maildir_behind_a_link_keeps_its_account_when_it_is_made() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("disk")).unwrap();
    std::os::unix::fs::symlink("disk", folder.path().join("link")).unwrap();
    let config = Config::parse("[[source]]\nkind = 'maildir'\npath = 'link/mail'", None, folder.path()).unwrap();
    let SourceConfig::Maildir(maildir) = &config.sources[0].config else { panic!("not a Maildir") };
    let before = maildir.account();
    std::fs::create_dir(folder.path().join("disk/mail")).unwrap();
    assert_eq!(maildir.account(), before);
}

#[test]
fn spans_sizes_and_dates_are_read_as_people_type_them() {
    for text in ["\"90s\"", "\"90 Seconds\"", "90", "\"1m 30s\""] {
        assert_eq!(parse(&format!("seal_every = {text}")).unwrap().seal_every, Duration::from_secs(90));
    }
    assert!(parse("seal_every = \"0s\"").is_err());
    assert_eq!(parse("max_message_size = \"2 MiB\"").unwrap().max_message_size, 2 << 20);
    assert!(parse("max_message_size = 50").unwrap_err().contains("50 MB"));
    for date in ["2027-01-31", "\"2027-01-31\""] {
        let config = parse(&format!("[[source]]\nkind = \"maildir\"\npath = \"m\"\nstart = {date}")).unwrap();
        let SourceConfig::Maildir(maildir) = &config.sources[0].config else { panic!("not a Maildir") };
        let since = maildir.start.since(chrono::Utc::now(), chrono_tz::Europe::Berlin).unwrap();
        assert_eq!(since.to_rfc3339(), "2027-01-30T23:00:00+00:00");
    }
}

#[test]
fn a_host_may_be_pasted_with_its_scheme_and_port() {
    let endpoint = |host: &str, more: &str| {
        let config = parse(&format!("{}password = 'x'\n{more}", IMAP.replace("mail.example.com", host)))?;
        let SourceConfig::Imap(imap) = &config.sources[0].config else { panic!("not IMAP") };
        let endpoint = imap.endpoint();
        Ok::<_, String>(format!("{} {} {:?}", endpoint.host.0, endpoint.port, endpoint.tls))
    };
    assert_eq!(endpoint("IMAPS://Mail.example.com:1143/", "").unwrap(), "mail.example.com 1143 Implicit");
    assert_eq!(endpoint("imap://mail.example.com:143", "").unwrap(), "mail.example.com 143 Starttls");
    assert_eq!(endpoint("http://mail.example.com", "").unwrap(), "mail.example.com 993 Implicit");
    assert_eq!(endpoint("[::1]:10", "tls = 'SSL'").unwrap(), "::1 10 Implicit");
    assert!(endpoint("mail.example.com:993", "port = 143").unwrap_err().contains("names port 993"));
    assert!(endpoint("imaps://mail.example.com", "tls = 'starttls'").unwrap_err().contains("implicit TLS"));
    assert!(!endpoint("imaps://sam:hush@mail.example.com", "").unwrap_err().contains("hush"));
}

#[test]
fn what_has_two_meanings_or_none_is_refused_with_its_cause() {
    let maildir = "[[source]]\nkind = 'maildir'\npath = 'm'\n";
    for (text, cause) in [
        ("mode = “shadow”".into(), "curly quotes"),
        ("mode ＝ 'shadow'".into(), "full-width"),
        ("seal_every = 30s".into(), "in quotes"),
        ("mode: shadow".into(), "`=` for `:`"),
        (r#"data_dir = "C:\Users""#.into(), "single quotes"),
        ("mode = 'act'\nMode = 'shadow'".into(), "`mode` is given twice"),
        (format!("{maildir}start = '1/2/2027'"), "2027-02-01 or 2027-01-02"),
        (format!("{maildir}start = '31.01.27'"), "a date such as"),
        (format!("{IMAP}password = 'x'\ntls = 'tls'"), "`starttls`"),
    ] {
        let error = parse(&text).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
    for date in ["31/01/2027", "1/31/2027", "31.01.2027", "2027/01/31", "31 Jan 2027", "January 31, 2027"] {
        assert_eq!(date.parse::<value::Start>(), "2027-01-31".parse());
    }
}

#[test]
fn each_documented_spelling_is_taken_in_any_table() {
    let config = parse(
        "MODE = ' Shadow '\n[Triage]\nRead-Sent = 'No'\n[agent]\nMax-Steps = '7'\npermissions = { Read_File = 'DENY' }\n\
         [[source]]\nkind = 'imap'\nhost = 'qq.com'\nport = ' 1143 '\nusername = 10001\npassword = { ENV = 'P' }\n",
    )
    .unwrap();
    let SourceConfig::Imap(imap) = &config.sources[0].config else { panic!("not IMAP") };
    assert_eq!((config.mode, config.triage.read_sent, config.agent.limits().steps), (Mode::Shadow, false, 7));
    assert_eq!((imap.endpoint().port, imap.username.as_str()), (1143, "10001"));
    assert_eq!(config.agent.permissions["Read_File"], agent::Permission::Deny, "a map's keys stay as typed");
}

#[test]
fn a_value_of_the_wrong_type_is_named_by_its_line_and_never_quoted() {
    for (text, problem) in [
        (format!("{IMAP}password = 'x'\nport = 'hush'"), "line 6: expected a whole number from 0 to 65535"),
        (format!("{IMAP}password = 'x'\nport = 70000"), "line 6: expected a whole number from 0 to 65535"),
        (format!("{IMAP}password = 'x'\nallow_plaintext = 'hush'"), "line 6: expected true or false"),
        ("\nllm = 'hush'".into(), "line 2: expected a table of keys"),
        ("[[llm]]\napi_key = 'hush'".into(), "line 1: expected one table; write its name in single [brackets]"),
        (
            "\nmode = 'shadwo'".into(),
            "line 2: unknown value `shadwo`; the nearest is `shadow` (the values are `act`, `shadow`)",
        ),
    ] {
        assert_eq!(parse(&text).unwrap_err(), format!("/etc/postroom/postroom.toml, {problem}"));
    }
}
