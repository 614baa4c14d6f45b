//! A bundle's folder, read as a stranger would read it.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::process::run;
use super::{files_in, read_text};

pub struct Bundle(pub PathBuf);

impl Bundle {
    pub fn path(&self) -> &str {
        self.0.to_str().unwrap()
    }

    pub fn manifest(&self) -> Value {
        serde_json::from_str(&read_text(&self.0.join("manifest.json"))).unwrap()
    }

    /// What the next sealed bundle names as `previous`.
    pub fn digest(&self) -> String {
        hex::encode(Sha256::digest(fs::read(self.0.join("manifest.json")).unwrap()))
    }

    /// The ledger's entries, less those that an export gives only as digests.
    pub fn entries(&self) -> Vec<Value> {
        let ledger = read_text(&self.0.join("ledger.jsonl"));
        let lines = ledger.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        lines.filter_map(|mut line| line.get_mut("entry").map(Value::take)).collect()
    }

    /// Every file's name and content.
    pub fn text(&self) -> String {
        let named = |file: &PathBuf| format!("{}\n{}\n", file.file_name().unwrap().display(), read_text(file));
        files_in(&self.0).iter().map(named).collect()
    }

    pub fn copy_to(&self, folder: PathBuf) -> Self {
        fs::create_dir_all(&folder).unwrap();
        for file in files_in(&self.0) {
            fs::write(folder.join(file.file_name().unwrap()), fs::read(&file).unwrap()).unwrap();
        }
        Self(folder)
    }

    /// The two checks that need no Postroom.
    #[track_caller]
    pub fn check_with_standard_tools(&self) {
        run(Command::new("sha256sum").args(["--strict", "-c", "SHA256SUMS"]).current_dir(&self.0));
        self.openssl("pkeyutl -verify -pubin -inkey signer.pub.pem -rawin -in manifest.json -sigfile manifest.sig");
    }

    #[track_caller]
    pub fn openssl(&self, arguments: &str) {
        run(Command::new("openssl").args(arguments.split(' ')).current_dir(&self.0));
    }
}
