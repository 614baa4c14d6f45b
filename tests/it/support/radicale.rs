//! A private Radicale, the CalDAV server, with one account.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::PATIENCE;
use super::calendar::{Event, calendar};
use super::postroom::Entry;
use super::process::{Home, Port, Server};

pub const PASSWORD: &str = "plover-Lantern-4417";

pub struct Radicale {
    _server: Server,
    port: Port,
    pub home: Home,
}

impl Radicale {
    pub fn start() -> Self {
        let (home, port) = (Home::new("radicale"), Port::reserve());
        let users = home.write("users", format!("sam:{PASSWORD}\n"));
        let config = format!(
            "[server]\nhosts = 127.0.0.1:{}\n\
             [auth]\ntype = htpasswd\nhtpasswd_filename = {}\nhtpasswd_encryption = plain\ndelay = 0\n\
             [storage]\nfilesystem_folder = {}\n",
            port.number,
            users.display(),
            home.path().join("data").display(),
        );
        let config = home.write("config", config);
        let server = Server::start(&home, &["/usr/bin/radicale", "--config", config.to_str().unwrap()], &port, "log");
        Self { _server: server, port, home }
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.port.number)
    }

    /// A `[[calendar]]` that names only the server.
    pub fn entry(&self) -> Entry {
        Entry::new("caldav").with("url", self.url("")).with("username", "sam").with("password", PASSWORD)
    }

    /// `holds` is VEVENT, or VTODO for a list of tasks.
    pub fn create(&self, folder: &str, name: &str, holds: &str) {
        let body = format!(
            r#"<C:mkcalendar xmlns:D="DAV:" xmlns:C="urn:ietf:params:xml:ns:caldav"><D:set><D:prop>
            <D:displayname>{name}</D:displayname>
            <C:supported-calendar-component-set><C:comp name="{holds}"/></C:supported-calendar-component-set>
            </D:prop></D:set></C:mkcalendar>"#
        );
        self.request("MKCALENDAR", &format!("/sam/{folder}/"), &body);
    }

    /// Stores one event, or a series with its changed instances.
    pub fn put(&self, folder: &str, events: &[Event]) {
        self.request("PUT", &format!("/sam/{folder}/{}.ics", events[0].summary), &calendar(events));
    }

    pub fn delete(&self, folder: &str) {
        self.request("DELETE", &format!("/sam/{folder}/"), "");
    }

    fn request(&self, method: &str, path: &str, body: &str) {
        let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port.number)).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let login = BASE64_STANDARD.encode(format!("sam:{PASSWORD}"));
        let head =
            format!("{method} {path} HTTP/1.0\r\nAuthorization: Basic {login}\r\nContent-Length: {}", body.len());
        stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        assert!(response.starts_with("HTTP/1.0 20"), "{method} {path}: {response}");
    }
}
