//! Makes `protocol/openapi.json` from the routes themselves, and fails when the committed one has drifted.

use std::collections::BTreeMap;
use std::fs;

use utoipa::PartialSchema;
use utoipa::openapi::path::Operation;
use utoipa::openapi::request_body::RequestBody;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{Content, InfoBuilder, OpenApi, Ref, RefOr, Required, ResponseBuilder, Schema};

use super::access::Access;
use super::api::actions::Actions;
use crate::domain::id::{ApprovalId, CaseId};

const SCHEME: &str = "token";

type Schemas = BTreeMap<String, RefOr<Schema>>;

/// Adds to the handlers' own descriptions what the guard and the extractors can answer.
fn complete(mut document: OpenApi) -> OpenApi {
    let about = "Send events to Postroom, and read and settle what it holds. \
        Later releases may add fields and enum values, so a reader should expect them.";
    document.info =
        InfoBuilder::new().title("Postroom").version(env!("CARGO_PKG_VERSION")).description(Some(about)).build();
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    let components = document.components.get_or_insert_default();
    components.add_security_scheme(SCHEME, bearer);
    // utoipa does not collect what only a path or an enum of answers names.
    components.schemas.insert("Actions".into(), Actions::schema());
    components.schemas.extend([("ApprovalId".into(), ApprovalId::schema()), ("CaseId".into(), CaseId::schema())]);
    for (route, item) in &mut document.paths.paths {
        for operation in [&mut item.get, &mut item.post, &mut item.delete].into_iter().flatten() {
            add_common(route, operation, &components.schemas);
        }
    }
    document
}

fn add_common(route: &str, operation: &mut Operation, schemas: &Schemas) {
    let (guarded, has_body) = (Access::to(route) != Access::Open, operation.request_body.is_some());
    if let Some(RefOr::T(body)) = &mut operation.request_body
        && may_be_left_out(body, schemas)
    {
        body.required = Some(Required::False);
    }
    if guarded {
        operation.security = Some(vec![SecurityRequirement::new(SCHEME, [""; 0])]);
    }
    for (status, applies, description) in [
        ("400", has_body || operation.parameters.is_some(), "The request is malformed"),
        ("401", guarded, "The token is missing or wrong"),
        ("403", guarded, "The token's scope does not allow this"),
        ("404", route.contains('{'), "Nothing has this id or name"),
        ("408", has_body, "The body did not arrive in time"),
        ("413", has_body, "The body is over the limit"),
        ("503", true, "The store is unavailable; try again"),
    ] {
        if applies {
            let problem = Content::new(Some(Ref::from_schema_name("Problem")));
            let response = ResponseBuilder::new().description(description).content("application/json", problem);
            operation.responses.responses.entry(status.into()).or_insert(response.build().into());
        }
    }
}

/// `extract::Object` reads no body as `{}`, which will do where the handler's type requires no field.
fn may_be_left_out(body: &RequestBody, schemas: &Schemas) -> bool {
    let Some(RefOr::T(content)) = body.content.get("application/json") else { return false };
    let Some(RefOr::Ref(reference)) = &content.schema else { return false };
    let schema = reference.ref_location.rsplit('/').next().and_then(|name| schemas.get(name));
    matches!(schema, Some(RefOr::T(Schema::Object(object))) if object.required.is_empty())
}

#[test]
fn the_committed_schemas_of_the_api_match_the_routes() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/protocol/openapi.json");
    let document = complete(crate::http::routes().into_openapi()).to_pretty_json().unwrap() + "\n";
    if std::env::var("UPDATE_PROTOCOL").is_ok_and(|value| value == "1") {
        fs::write(path, &document).unwrap();
    }
    let stale = fs::read_to_string(path).unwrap() != document;
    assert!(!stale, "openapi.json is stale; run `UPDATE_PROTOCOL=1 cargo test --lib committed_schemas`");
}
