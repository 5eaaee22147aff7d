//! Finding a profile's layers: its bundles, its own files, the home's patch, and the patches that it was given.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Map, Value};
use terret_core::kernel::{Bundle, Descriptor, Hint, Host};

use super::files::{Files, Shipped};
use super::format::{BundleFile, PatchFile, ProfileFile, RowPatch, parse_file, parse_rows};
use super::options::Patch;
use super::{Error, Fault};

/// What a layer is called in errors and in `trt dump-config`: usually its path.
pub(super) type Origin = Arc<str>;

pub(super) struct Layer {
    pub(super) origin: Origin,
    pub(super) settings: Map<String, Value>,
    pub(super) rows: Vec<RowPatch>,
    /// A bundle's new rows need no anchor, and its settings need no reader.
    pub(super) is_bundle: bool,
}

impl Layer {
    pub(super) fn of_settings(origin: &str, settings: Option<Map<String, Value>>) -> Self {
        Self { origin: origin.into(), settings: settings.unwrap_or_default(), rows: Vec::new(), is_bundle: false }
    }

    fn of_patch(origin: &str, text: &str) -> Result<Self, Error> {
        let PatchFile { rows, settings } = parse_file(origin, text)?;
        Ok(Self { rows: parse_rows(origin, rows)?, ..Self::of_settings(origin, settings) })
    }

    pub(super) fn of_bundle(bundle: &Bundle) -> Result<Self, Error> {
        let origin = format!("bundle {}", bundle.name);
        let BundleFile { name, requires, rows, settings } = parse_file(&origin, bundle.yaml)?;
        if name.is_some_and(|name| name != bundle.name) {
            return Err(Fault::Shape("its `name` to be the one given to `bundle!`").at(origin));
        }
        require_linked(requires).map_err(|fault| fault.at(&origin))?;
        Ok(Self { rows: parse_rows(&origin, rows)?, is_bundle: true, ..Self::of_settings(&origin, settings) })
    }

    pub(super) fn given(patch: &Patch, host: &Host, files: &mut Files) -> Result<Self, Error> {
        match patch {
            Patch::Text(text) => Self::of_patch("a patch in the program", text),
            Patch::File(path) => {
                let missing = || Fault::from(io::Error::new(ErrorKind::NotFound, "no such file")).at(path.display());
                Self::in_file(&host.expand(path), files)?.ok_or_else(missing)
            }
        }
    }

    fn in_file(path: &Path, files: &mut Files) -> Result<Option<Self>, Error> {
        files.get(path)?.map(|text| Self::of_patch(&path.to_string_lossy(), text)).transpose()
    }
}

/// Where the home keeps the profile with this name, if it has one.
pub(crate) fn profile_folder(name: &str, host: &Host) -> Result<PathBuf, Error> {
    let profiles = host.home().join("profiles");
    if Path::new(name).file_name().is_none_or(|plain| plain != name) {
        return Err(Fault::ProfileName(name.into()).at(profiles.display()));
    }
    Ok(profiles.join(name))
}

/// The layers up to the home's patch. A home with no `profile.yml` of this name gets the shipped profile, and its
/// own `patch.yml` goes on top.
pub(super) fn stored(name: &str, host: &Host, files: &mut Files) -> Result<Vec<Layer>, Error> {
    let folder = profile_folder(name, host)?;
    let [profile, patch] = ["profile.yml", "patch.yml"].map(|file| folder.join(file));
    let mut layers = match (files.get(&profile)?, Shipped::named(name)) {
        (Some(text), _) => of_profile(&profile.to_string_lossy(), text)?,
        (None, Some(shipped)) => {
            let mut layers = of_profile(&format!("shipped {name}/profile.yml"), shipped.profile)?;
            layers.push(Layer::of_patch(&format!("shipped {name}/patch.yml"), shipped.patch)?);
            layers
        }
        (None, None) if patch.exists() => {
            return Err(Fault::Shape("a profile.yml beside it, with `bundles: [terret]`").at(patch.display()));
        }
        (None, None) => return Err(unknown_profile(name, &host.home().join("profiles"))),
    };
    layers.extend(Layer::in_file(&patch, files)?);
    layers.extend(Layer::in_file(&host.home().join("patch.yml"), files)?);
    Ok(layers)
}

fn of_profile(origin: &str, text: &str) -> Result<Vec<Layer>, Error> {
    let ProfileFile { bundles, plugins, settings } = parse_file(origin, text)?;
    require_linked(plugins).map_err(|fault| fault.at(origin))?;
    let names = bundles.unwrap_or_else(|| vec!["terret".into()]);
    let mut layers = Vec::new();
    for (index, name) in names.iter().enumerate() {
        if names[..index].contains(name) {
            return Err(Fault::RepeatedBundle(name.clone()).at(origin));
        }
        layers.push(Layer::of_bundle(find_bundle(name).map_err(|fault| fault.at(origin))?)?);
    }
    layers.push(Layer::of_settings(origin, settings));
    Ok(layers)
}

fn find_bundle(name: &str) -> Result<&'static Bundle, Fault> {
    let linked = Bundle::linked();
    let mut found = linked.iter().filter(|bundle| bundle.name == name);
    match (found.next(), found.next()) {
        (Some(only), None) => Ok(only),
        (Some(a), Some(b)) => Err(Fault::AmbiguousBundle(name.into(), a.package, b.package)),
        _ => Err(Fault::UnknownBundle { name: name.into(), hint: Hint::new(name, linked.iter().map(|b| b.name)) }),
    }
}

/// `terret/acp`, `terret-acp` and `terret_acp` all name one crate.
fn require_linked(names: Option<Vec<String>>) -> Result<(), Fault> {
    let Some(names) = names else { return Ok(()) };
    let plugins = Descriptor::linked().into_iter().map(|plugin| plugin.package);
    let mut linked: Vec<_> = plugins.chain(Bundle::linked().into_iter().map(|bundle| bundle.package)).collect();
    linked.sort_unstable();
    linked.dedup();
    let same = |name: &str, package: &str| name.split(['/', '-', '_']).eq(package.split(['-', '_']));
    match names.into_iter().find(|name| !linked.iter().any(|package| same(name, package))) {
        Some(name) => {
            let hint = Hint::new(&name, linked.iter().map(|package| package.replacen("terret-", "terret/", 1)));
            Err(Fault::Unlinked { name, hint })
        }
        None => Ok(()),
    }
}

fn unknown_profile(name: &str, profiles: &Path) -> Error {
    let own = profiles.read_dir().into_iter().flatten().flatten();
    let own = own.filter(|entry| entry.path().join("profile.yml").exists());
    let mut names: Vec<_> = own.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
    names.extend(Shipped::ALL.iter().map(|shipped| shipped.name.to_owned()));
    names.sort();
    names.dedup();
    Fault::UnknownProfile(name.into(), Hint::new(name, names)).at(profiles.display())
}
