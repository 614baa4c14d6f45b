//! `postroom --help`, with the commands grouped by task. clap itself can only list them.

use std::fmt::Write;

use clap::Command;
use clap::builder::StyledStr;

const GROUPS: [(&str, &[&str]); 8] = [
    ("Get started", &["demo", "init", "login", "config", "backtest", "mode"]),
    ("Run", &["run", "status", "reconcile"]),
    ("See what was done, and put it right", &["log", "why", "undo", "correct", "correction", "retry", "classify"]),
    ("Answer people", &["case", "unanswered", "report", "reply", "pending", "approve", "reject", "hold"]),
    ("Send events and notifications", &["send", "timer", "notify"]),
    ("Use the agent", &["ask", "chat", "runs", "tools", "mcp"]),
    ("Prove what happened", &["bundle", "acceptance"]),
    ("Look after the installation", &["backup", "restore", "migrate", "erase", "key", "model", "completions", "man"]),
];

/// A command that is in no group is listed last, so that none can go missing.
pub fn grouped(cli: Command) -> Command {
    let (header, literal) = (*cli.get_styles().get_header(), *cli.get_styles().get_literal());
    let visible = || cli.get_subcommands().filter(|command| !command.is_hide_set());
    let width = visible().map(|command| command.get_name().len()).max().unwrap_or(0);
    let groups = GROUPS
        .iter()
        .map(|(task, names)| (*task, Vec::from_iter(names.iter().filter_map(|name| cli.find_subcommand(name)))));
    let rest = visible().filter(|command| !GROUPS.iter().any(|(_, names)| names.contains(&command.get_name())));

    let mut page = StyledStr::new();
    // Writing to a string cannot fail.
    let _ = writeln!(page, "{{about-with-newline}}\n{{usage-heading}} {{usage}}\n\n{header}Commands:{header:#}");
    for (task, commands) in groups.chain([("More", rest.collect())]).filter(|(_, commands)| !commands.is_empty()) {
        let _ = writeln!(page, " {header}{task}{header:#}");
        for command in commands {
            let about = command.get_about().map(ToString::to_string).unwrap_or_default();
            let _ = writeln!(page, "  {literal}{:width$}{literal:#}  {about}", command.get_name());
        }
    }
    let _ = write!(page, "\n{header}Options:{header:#}\n{{options}}{{after-help}}");
    cli.help_template(page)
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;
    use crate::cli::Cli;

    #[test]
    fn the_help_lists_each_command_once_under_its_task() {
        let page = grouped(Cli::command()).render_help().to_string();
        for command in Cli::command().get_subcommands() {
            let listed = page.matches(&format!("\n  {} ", command.get_name())).count();
            assert_eq!(listed, usize::from(!command.is_hide_set()), "{}", command.get_name());
        }
        assert!(page.contains("\n Prove what happened\n  bundle ") && page.contains("--config"), "{page}");
        assert!(!page.contains("\n More\n"), "add the new command to GROUPS:\n{page}");
    }
}
