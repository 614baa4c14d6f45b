//! Questions, one line each. A wrong answer is asked again; a wrong flag is a usage error.

use std::collections::HashMap;
use std::io::{self, BufRead, IsTerminal, Read};

use anyhow::{Result, bail};
use clap::ValueEnum;
use console::style;

use crate::config::ConfigError;

const MAX_ANSWER_BYTES: u64 = 16 << 10;

pub struct Asker {
    /// Without it every question takes its flag or its default.
    pub asks: bool,
    /// What was typed before, which a second round offers again.
    earlier: HashMap<String, String>,
}

pub struct Question<'a> {
    pub text: &'a str,
    /// The flag that answers it, and that flag's value.
    pub flag: (&'a str, Option<&'a str>),
    pub default: Option<&'a str>,
}

impl Asker {
    pub fn new(asks: bool) -> Self {
        Self { asks, earlier: HashMap::new() }
    }

    pub fn explain(&self, text: &str) {
        if self.asks {
            eprintln!("\n{text}");
        }
    }

    pub fn ask<T>(&mut self, question: Question<'_>, read: impl Fn(&str) -> Result<T, String>) -> Result<T> {
        let Question { text, flag: (flag, given), default } = question;
        if given.is_some() || !self.asks {
            let answer = given.or(default).ok_or_else(|| ConfigError(format!("--{flag} is needed: {text}")))?;
            return Ok(read(answer.trim()).map_err(|problem| ConfigError(format!("--{flag}: {problem}")))?);
        }
        let key = format!("{flag} {default:?}");
        let default = self.earlier.get(&key).map(String::as_str).or(default).map(str::to_owned);
        let shown = default.as_ref().filter(|it| !it.is_empty()).map(|it| format!(" [{it}]")).unwrap_or_default();
        loop {
            let typed = line(&format!("{text}{shown}"))?;
            let Some(answer) = Some(typed).filter(|it| !it.is_empty()).or(default.clone()) else { continue };
            match read(&answer) {
                Ok(value) => {
                    self.earlier.insert(key, answer);
                    return Ok(value);
                }
                Err(problem) => complain(&problem),
            }
        }
    }

    /// One of `offered`, by its number or its name.
    pub fn choose<T: ValueEnum + Copy>(&mut self, text: &str, offered: &[T], default: Option<T>) -> Result<T> {
        let options: Vec<_> = offered.iter().filter_map(ValueEnum::to_possible_value).collect();
        let list = (1..).zip(&options).map(|(number, option): (u8, _)| {
            format!("\n {number:>2}  {:<10}{}", option.get_name(), option.get_help().cloned().unwrap_or_default())
        });
        self.explain(&format!("{text}{}", list.collect::<String>()));
        let default = default.and_then(|it| it.to_possible_value());
        let flag = text.split(':').next().unwrap_or(text).to_lowercase();
        let default = default.as_ref().map(clap::builder::PossibleValue::get_name);
        let question = Question { text: if self.asks { "Number or name" } else { text }, flag: (&flag, None), default };
        self.ask(question, |answer| {
            let named = options.iter().position(|option| option.matches(answer, true));
            let at = named.or_else(|| answer.parse::<usize>().ok()?.checked_sub(1));
            at.and_then(|at| offered.get(at)).copied().ok_or(format!("type a number from 1 to {}", offered.len()))
        })
    }

    /// Without questions the answer is no.
    pub fn confirm(&self, text: &str, default: bool) -> Result<bool> {
        if !self.asks {
            return Ok(false);
        }
        loop {
            match line(&format!("{text} [{}]", if default { "Y/n" } else { "y/N" }))?.to_lowercase().as_str() {
                "" => return Ok(default),
                "y" | "yes" => return Ok(true),
                "n" | "no" => return Ok(false),
                _ => complain("type y or n"),
            }
        }
    }

    /// Not shown as it is typed. None when `may_skip` and it is left empty.
    pub fn secret(
        &self,
        text: &str,
        may_skip: bool,
        check: impl Fn(&str) -> Result<(), String>,
    ) -> Result<Option<String>> {
        loop {
            let text = format!("{text} (hidden{})", if may_skip { "; Enter keeps the one you have" } else { "" });
            let typed = if io::stdin().is_terminal() && io::stderr().is_terminal() {
                dialoguer::Password::new().with_prompt(text).allow_empty_password(true).report(true).interact()?
            } else {
                line(&text)?
            };
            match (typed.trim(), may_skip) {
                ("", true) => return Ok(None),
                ("", false) => complain("it cannot be empty"),
                (typed, _) if typed.contains(char::is_control) => complain("it holds a control key; type it again"),
                (typed, _) => match check(typed) {
                    Ok(()) => return Ok(Some(typed.into())),
                    Err(problem) => complain(&problem),
                },
            }
        }
    }
}

fn complain(problem: &str) {
    eprintln!("  {}", style(problem).for_stderr().red());
}

fn line(prompt: &str) -> Result<String> {
    loop {
        eprint!("{}: ", style(prompt).for_stderr().bold());
        let mut bytes = Vec::new();
        if io::stdin().lock().take(MAX_ANSWER_BYTES).read_until(b'\n', &mut bytes)? == 0 {
            eprintln!();
            bail!(ConfigError("the answers ran out; to set up without questions, give --address (see --help)".into()));
        }
        if bytes.len() as u64 == MAX_ANSWER_BYTES {
            bail!(ConfigError("an answer is longer than 16 KiB".into()));
        }
        match str::from_utf8(&bytes).map(str::trim) {
            Ok(text) if !text.contains(char::is_control) => return Ok(text.into()),
            _ => complain("that held an arrow or control key; type it again"),
        }
    }
}
