//! Finding the configuration file and `.env`, and reading them as editors save them.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::{env, fs};

use super::{Config, ConfigError, dotenv, environment, typing};

pub const FILE_NAME: &str = "postroom.toml";
const MAX_FILE_BYTES: u64 = 1 << 20;

/// Where a configuration may come from when neither `--config` nor `POSTROOM_CONFIG` names one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Search {
    Everywhere,
    /// For commands that get run in folders that strangers sent: a file there could run a command.
    NotWorkingFolder,
}

/// Loads `.env` into the process, so call it before any thread starts.
pub fn load(named: Option<&Path>, search: Search) -> Result<Config, ConfigError> {
    let working = env::current_dir().map_err(|e| ConfigError(format!("cannot read the working folder: {e}")))?;
    if search == Search::Everywhere {
        dotenv::load(&working)?;
    }
    let named = self::named(named);
    let local = (search == Search::Everywhere).then(|| working.join(FILE_NAME));
    let personal = dirs::config_dir().map(|dir| dir.join("postroom").join(FILE_NAME));
    let file = named.map(|file| working.join(file)).or_else(|| local.into_iter().chain(personal).find(|f| f.exists()));
    let folder = file.as_deref().and_then(Path::parent);

    match (&file, folder) {
        (Some(file), Some(folder)) => {
            if search == Search::NotWorkingFolder || folder != working {
                dotenv::load(folder)?;
            }
            Config::parse(&read_text(file)?, Some(file), folder)
        }
        _ => {
            let (channels, incomplete_channels) = environment::channels(&working);
            Ok(Config { incomplete_channels, ..Config::parse(&(environment::implied() + &channels), None, &working)? })
        }
    }
}

/// The files in the working folder that `Search::NotWorkingFolder` has left unread.
pub fn passed_over(config: &Config) -> Vec<&'static str> {
    let is_read = config.file.as_deref().and_then(Path::parent) == env::current_dir().ok().as_deref();
    [FILE_NAME, dotenv::FILE_NAME].into_iter().filter(|name| !is_read && Path::new(name).exists()).collect()
}

/// The file that the flag or the variable names.
pub fn named(flag: Option<&Path>) -> Option<PathBuf> {
    flag.map(Path::to_owned).or_else(|| env::var_os("POSTROOM_CONFIG").filter(|v| !v.is_empty()).map(PathBuf::from))
}

/// Reads the file again. `.env` is not, since the environment cannot be changed safely once threads run.
pub fn reload(file: &Path) -> Result<Config, ConfigError> {
    let text = read_text(file)?;
    // An editor or a deployment tool empties a file before it writes it. Taken at its word, that stops all the work.
    if typing::tidy(&text).lines().map(str::trim).all(|line| line.is_empty() || line.starts_with('#')) {
        return Err(ConfigError(format!("{} is empty; write it again, and then reload", file.display())));
    }
    Config::parse(&text, Some(file), file.parent().unwrap_or(file))
}

pub fn read_text(path: &Path) -> Result<String, ConfigError> {
    read_small_text(path).map_err(|e| ConfigError(format!("cannot read {}: {e}", path.display())))
}

/// Reads UTF-8 or, after its byte-order mark, UTF-16, with any line ends.
pub fn read_small_text(path: &Path) -> std::io::Result<String> {
    let mut bytes = Vec::new();
    fs::File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(std::io::Error::other("it is larger than 1 MiB"));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) if !text.contains('\0') => Ok(text.replace("\r\n", "\n").replace('\r', "\n")),
        _ => Err(std::io::Error::other("it is not UTF-8 text; save it again as UTF-8")),
    }
}
