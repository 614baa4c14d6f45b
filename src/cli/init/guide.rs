//! How to make the OAuth client that Postroom signs in with.

pub const GOOGLE: &str = "Postroom needs an OAuth client of your own:
  1. Make a project at https://console.cloud.google.com. For the calendar, enable its CalDAV API.
  2. Under Google Auth Platform, choose the audience: Internal on Workspace, else External, and then Publish app.
     An app that is left in Testing loses its sign-in every seven days.
  3. Under Clients, create one of the type Desktop app, and copy its id and secret.";

pub const MICROSOFT: &str = "Microsoft takes no passwords, so Postroom needs an OAuth client of your own:
  1. At https://entra.microsoft.com, under App registrations, register one for the kind of account you have.
  2. Give it the redirect URI http://localhost, of the type Public client (mobile and desktop).
  3. Under Authentication, allow public client flows. It needs no secret.
  4. Copy its application id and, if it is for one organisation only, its directory (tenant) id.";

pub const APPLICATION: &str = r#"To sign in as an application, Postroom needs an app registration of your own:
  1. At https://entra.microsoft.com, under App registrations, register one for your organisation only.
  2. Copy its application id and its directory (tenant) id. Under Certificates & secrets, make a client secret.
  3. Grant it no API permissions there, since those would open every mailbox of the organisation.
  4. To limit it to chosen mailboxes, have an administrator use RBAC for Applications in Exchange Online PowerShell.
     OBJECT_ID is the one that Entra shows under Enterprise applications.
       New-ServicePrincipal -AppId APPLICATION_ID -ObjectId OBJECT_ID -DisplayName Postroom
       New-ManagementScope -Name Postroom -RecipientRestrictionFilter "PrimarySmtpAddress -eq 'MAILBOX'"
       "Mail.ReadWrite", "Mail.Send", "Calendars.ReadWrite" | ForEach-Object {
         New-ManagementRoleAssignment -App APPLICATION_ID -Role "Application $_" -CustomResourceScope Postroom }
     The roles can take two hours to work."#;

/// For a person who signs in to Graph, for their own mailbox or as a delegate.
pub fn graph(is_delegate: bool) -> String {
    let shared = if is_delegate { ".Shared" } else { "" };
    format!(
        "{MICROSOFT}
  5. Under API permissions, add Microsoft Graph's delegated Mail.ReadWrite{shared}, Mail.Send{shared} and
     Calendars.ReadWrite{shared}. In an organisation, have an administrator consent to them.
Postroom reaches this mailbox through Microsoft Graph. For IMAP, start again with --host outlook.office365.com.
To run it as an application that is limited to chosen mailboxes, see docs/microsoft.md."
    )
}
