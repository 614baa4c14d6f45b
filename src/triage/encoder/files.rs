//! The encoder's files and where they lie. Triage's weights fit these bytes only, so each is known by its hash.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use crate::config::ConfigError;
use crate::config::triage::EncoderChoice;

pub const PUBLISHER: &str = "sentence-transformers";
pub const MODEL: &str = "paraphrase-multilingual-MiniLM-L12-v2";

pub struct Pinned {
    pub name: &'static str,
    pub bytes: u64,
    sha256: &'static str,
}

pub const CONFIG: Pinned = Pinned {
    name: "config.json",
    bytes: 645,
    sha256: "6300193cb75e01cf80c96decef7187dfb33094d97cc1490b7ead6ff134476e4e",
};
pub const TOKENIZER: Pinned = Pinned {
    name: "tokenizer.json",
    bytes: 9_081_518,
    sha256: "2c3387be76557bd40970cec13153b3bbf80407865484b209e655e5e4729076b8",
};
pub const WEIGHTS: Pinned = Pinned {
    name: "model.safetensors",
    bytes: 470_641_600,
    sha256: "eaa086f0ffee582aeb45b36e34cdd1fe2d6de2bef61f8a559a1bbc9bd955917b",
};
pub const ALL: [Pinned; 3] = [CONFIG, TOKENIZER, WEIGHTS];

/// The folder that the configuration names, else the one in the user's cache.
pub fn folder(choice: &EncoderChoice) -> Result<PathBuf, ConfigError> {
    match choice {
        EncoderChoice::Folder(folder) => Ok(folder.clone()),
        EncoderChoice::Off | EncoderChoice::Cached => {
            dirs::cache_dir().map(|cache| cache.join("postroom").join(MODEL)).ok_or_else(|| {
                ConfigError("this user has no cache folder; name a folder as `encoder` under [triage]".into())
            })
        }
    }
}

impl Pinned {
    /// The file, after its hash has been checked.
    pub fn open(&self, folder: &Path) -> Result<File, ConfigError> {
        match self.open_and_hash(&folder.join(self.name)) {
            Ok((file, hash)) if self.matches(hash.clone()) => Ok(file),
            Ok(_) => Err(self.refusal(folder, "is damaged, or belongs to another model")),
            Err(e) if e.kind() == ErrorKind::NotFound => Err(self.refusal(folder, "is missing")),
            Err(e) => Err(self.refusal(folder, &format!("cannot be read ({e})"))),
        }
    }

    pub fn read(&self, folder: &Path) -> Result<Vec<u8>, ConfigError> {
        let mut bytes = vec![0; self.bytes as usize];
        let read = self.open(folder)?.read_exact(&mut bytes);
        read.map(|()| bytes).map_err(|e| self.refusal(folder, &format!("cannot be read ({e})")))
    }

    fn open_and_hash(&self, path: &Path) -> io::Result<(File, Sha256)> {
        let (mut file, mut hash) = (File::open(path)?, Sha256::new());
        let mut reader = BufReader::with_capacity(1 << 20, (&file).take(self.bytes + 1));
        while let chunk @ [_, ..] = reader.fill_buf()? {
            hash.update(chunk);
            let length = chunk.len();
            reader.consume(length);
        }
        file.rewind()?;
        Ok((file, hash))
    }

    fn refusal(&self, folder: &Path, problem: &str) -> ConfigError {
        ConfigError(format!(
            "the encoder's file {} {problem}; run `postroom model fetch`, or set `encoder = false` under [triage]",
            folder.join(self.name).display()
        ))
    }

    pub fn matches(&self, hash: Sha256) -> bool {
        hex::encode(hash.finalize()) == self.sha256
    }
}
