//! AWS regions and geographies. A request never leaves its region's geography unless its name says so.

use tolmach_filters::Model;

const PROFILE_PREFIXES: [&str; 9] = ["global", "us", "us-gov", "eu", "apac", "jp", "au", "ca", "in"];

/// Whether the id already names an inference profile or another resource.
pub fn names_profile(id: &str) -> bool {
    id.starts_with("arn:") || split_profile(id).0.is_some()
}

/// An inference profile's prefix, if the id has one, and the model's own id.
pub fn split_profile(id: &str) -> (Option<&str>, &str) {
    let parts = id.split_once('.').filter(|(prefix, _)| PROFILE_PREFIXES.contains(prefix));
    parts.map_or((None, id), |(prefix, model)| (Some(prefix), model))
}

/// The id to send to Bedrock: the model's own, or its inference profile if it is served only through one.
pub fn profile_id(id: &str, model: &Model, region: Option<&str>) -> Result<String, String> {
    let Some(region) = region.filter(|_| !model.profiles.is_empty() && !names_profile(id)) else {
        return Ok(id.to_owned());
    };
    match geographies(region).iter().find(|geography| model.profiles.iter().any(|profile| profile == *geography)) {
        Some(geography) => Ok(format!("{geography}.{id}")),
        None => Err(format!(
            "`{id}` needs an inference profile, and none is known for the geography of {region} (known: {}). \
             To let requests leave it, name a profile yourself, such as `global.{id}`",
            model.profiles.join(", ")
        )),
    }
}

/// The configured region if mantle serves the model there, else another in the same geography.
pub fn mantle_region(id: &str, model: &Model, configured: String) -> Result<String, String> {
    let served = &model.mantle_regions;
    if served.is_empty() || served.contains(&configured) {
        return Ok(configured);
    }
    let serving_in = |geography| served.iter().find(|region| geographies(region).contains(geography));
    geographies(&configured).iter().find_map(serving_in).cloned().ok_or_else(|| {
        format!(
            "`{id}` is not served in {configured} or its geography; set the provider's region to one of {}",
            served.join(", ")
        )
    })
}

/// The geographies that hold a region, the narrowest first.
fn geographies(region: &str) -> &'static [&'static str] {
    match region {
        "ap-northeast-1" | "ap-northeast-3" => &["jp", "apac"],
        "ap-southeast-2" | "ap-southeast-4" => &["au", "apac"],
        "ap-south-1" | "ap-south-2" => &["in", "apac"],
        _ if region.starts_with("us-gov-") => &["us-gov"],
        _ => match region.split('-').next() {
            Some("us") => &["us"],
            Some("eu") => &["eu"],
            Some("ap") => &["apac"],
            Some("ca") => &["ca"],
            _ => &[],
        },
    }
}
