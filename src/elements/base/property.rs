// SPDX-License-Identifier: MPL-2.0
//! Declares properties. A row of a [`table!`] names a property and the field that holds it, and the field gives the
//! property its type and its default:
//!
//! ```text
//! static PROPERTIES: Properties<Element> = Properties::new(|| {
//!     let table = table!(Settings {
//!         "alpha" => alpha, "Alpha", "Multiplies the picture's own", range(0.0, 1.0), controllable();
//!         "model" => model.path, "Model", "The model's file", ready();
//!     });
//!     table.locked(|element: &Element| &element.settings)
//! });
//!
//! impl ObjectImpl for Element {
//!     property::methods!(PROPERTIES);
//! }
//! ```

use std::sync::OnceLock;

use gst::glib::translate::{FromGlib, IntoGlib};
use gst::glib::value::FromValue;
use gst::glib::{self, ParamFlags, ParamSpec, ParamSpecEnum, Value};
use gst::prelude::*;
use gst::subclass::prelude::*;
use parking_lot::Mutex;

/// What is said of a property of type `T`. It can change while playing, unless it is [`Declaration::ready`].
pub struct Declaration<T> {
    name: &'static str,
    nick: &'static str,
    blurb: &'static str,
    flags: ParamFlags,
    range: Option<[T; 2]>,
}

impl<T> Declaration<T> {
    pub fn new(name: &'static str, nick: &'static str, blurb: &'static str) -> Self {
        Declaration { name, nick, blurb, flags: ParamFlags::READWRITE | gst::PARAM_FLAG_MUTABLE_PLAYING, range: None }
    }

    /// It is read when the element starts.
    pub fn ready(self) -> Self {
        Declaration { flags: (self.flags - gst::PARAM_FLAG_MUTABLE_PLAYING) | gst::PARAM_FLAG_MUTABLE_READY, ..self }
    }

    pub fn controllable(self) -> Self {
        Declaration { flags: self.flags | gst::PARAM_FLAG_CONTROLLABLE, ..self }
    }

    pub fn range(self, least: T, most: T) -> Self {
        Declaration { range: Some([least, most]), ..self }
    }
}

/// A type that a property can have. `Marker` only keeps the implementation for all enums apart from the others.
pub trait PropertyType<Marker>: Sized + 'static {
    fn spec(declaration: &Declaration<Self>, default: &Self) -> ParamSpec;
    fn read(value: &Value) -> Option<Self>;
    fn write(&self) -> Value;
}

macro_rules! described {
    ($builder:expr, $declaration:ident) => {
        $builder.nick($declaration.nick).blurb($declaration.blurb).flags($declaration.flags).build()
    };
}

macro_rules! property_types {
    ($($type:ty: |$declaration:ident, $default:ident| $builder:expr;)*) => {$(
        impl PropertyType<()> for $type {
            fn spec($declaration: &Declaration<Self>, $default: &Self) -> ParamSpec {
                described!($builder, $declaration)
            }

            fn read(value: &Value) -> Option<Self> {
                value.get().ok()
            }

            fn write(&self) -> Value {
                self.to_value()
            }
        }
    )*};
}

macro_rules! number {
    ($spec:ident, $declaration:ident, $default:ident) => {{
        let [least, most] = $declaration.range.unwrap_or([Self::MIN, Self::MAX]);
        glib::$spec::builder($declaration.name).minimum(least).maximum(most).default_value(*$default)
    }};
}

property_types! {
    i32: |own, default| number!(ParamSpecInt, own, default);
    u32: |own, default| number!(ParamSpecUInt, own, default);
    u64: |own, default| number!(ParamSpecUInt64, own, default);
    f64: |own, default| number!(ParamSpecDouble, own, default);
    bool: |own, default| glib::ParamSpecBoolean::builder(own.name).default_value(*default);
    Option<String>: |own, default| glib::ParamSpecString::builder(own.name).default_value(default.as_deref());
    Option<gst::ClockTime>: |own, default| glib::ParamSpecUInt64::builder(own.name).default_value(default.into_glib());
}

/// NULL is the empty string.
impl PropertyType<()> for String {
    fn spec(declaration: &Declaration<Self>, default: &Self) -> ParamSpec {
        described!(glib::ParamSpecString::builder(declaration.name).default_value(default.as_str()), declaration)
    }

    fn read(value: &Value) -> Option<Self> {
        value.get::<Option<String>>().ok().map(Option::unwrap_or_default)
    }

    fn write(&self) -> Value {
        self.to_value()
    }
}

/// An array, as in `<1, 0, 0.5>`. Whatever is no number becomes NaN, for the element to refuse by name.
impl PropertyType<()> for Vec<f64> {
    /// It states no type for its elements: GLib would then drop a value that is not finite, with only a warning.
    fn spec(declaration: &Declaration<Self>, _: &Self) -> ParamSpec {
        described!(gst::ParamSpecArray::builder(declaration.name), declaration)
    }

    fn read(value: &Value) -> Option<Self> {
        let number = |value: &glib::SendValue| value.transform::<f64>().ok()?.get().ok();
        Some(value.get::<gst::ArrayRef>().ok()?.iter().map(|value| number(value).unwrap_or(f64::NAN)).collect())
    }

    fn write(&self) -> Value {
        gst::Array::new(self.iter().copied()).into()
    }
}

impl<T> PropertyType<ParamSpecEnum> for T
where
    T: Copy + StaticType + ToValue + for<'a> FromValue<'a> + FromGlib<i32> + IntoGlib<GlibType = i32> + 'static,
    T: HasParamSpec<ParamSpec = ParamSpecEnum>,
{
    fn spec(declaration: &Declaration<Self>, default: &Self) -> ParamSpec {
        described!(ParamSpecEnum::builder_with_default(declaration.name, *default), declaration)
    }

    fn read(value: &Value) -> Option<Self> {
        value.get().ok()
    }

    fn write(&self) -> Value {
        self.to_value()
    }
}

type RowGetter<S> = Box<dyn Fn(&mut S) -> Value + Send + Sync>;
type RowSetter<S> = Box<dyn Fn(&mut S, &Value) + Send + Sync>;
type Getter<O> = Box<dyn Fn(&O) -> Value + Send + Sync>;
type Setter<O> = Box<dyn Fn(&O, &Value) + Send + Sync>;

/// A row of a [`Table`]: a property that is a field of the settings `S`.
pub struct Row<S> {
    spec: ParamSpec,
    get: RowGetter<S>,
    set: RowSetter<S>,
}

impl<S: Default + 'static> Row<S> {
    pub fn new<M, T: PropertyType<M>>(field: fn(&mut S) -> &mut T, declaration: Declaration<T>) -> Self {
        Row {
            spec: T::spec(&declaration, field(&mut S::default())),
            get: Box::new(move |settings| field(settings).write()),
            set: Box::new(move |settings, value| T::read(value).into_iter().for_each(|new| *field(settings) = new)),
        }
    }
}

/// The properties that the settings `S` hold.
pub struct Table<S>(pub Vec<Row<S>>);

impl<S: 'static> Table<S> {
    pub fn and(mut self, other: Table<S>) -> Self {
        self.0.extend(other.0);
        self
    }

    /// The same properties, for settings that have these as a part. The defaults stay those of `S`.
    pub fn inside<Outer: 'static>(self, part: fn(&mut Outer) -> &mut S) -> Table<Outer> {
        let moved = |Row { spec, get, set }: Row<S>| Row::<Outer> {
            spec,
            get: Box::new(move |outer| get(part(outer))),
            set: Box::new(move |outer, value| set(part(outer), value)),
        };
        Table(self.0.into_iter().map(moved).collect())
    }

    /// Runs `update` each time that one of these properties is set, before anyone can see the new value.
    pub fn then(self, update: fn(&mut S)) -> Self {
        let followed = |Row { spec, get, set }: Row<S>| Row::<S> {
            spec,
            get,
            set: Box::new(move |settings, value| {
                set(settings, value);
                update(settings);
            }),
        };
        Table(self.0.into_iter().map(followed).collect())
    }

    /// The properties of an object that keeps the settings behind this lock.
    pub fn locked<O: 'static>(self, settings: fn(&O) -> &Mutex<S>) -> Vec<Property<O>> {
        self.changed_by(settings, move |object, change| change(&mut settings(object).lock()))
    }

    /// As [`Table::locked`], for an object that acts on a change. `apply` must call the function that it is given.
    pub fn changed_by<O: 'static>(
        self,
        settings: fn(&O) -> &Mutex<S>,
        apply: impl Fn(&O, &dyn Fn(&mut S)) + Copy + Send + Sync + 'static,
    ) -> Vec<Property<O>> {
        let bound = |Row { spec, get, set }: Row<S>| Property::<O> {
            spec,
            get: Box::new(move |object| get(&mut settings(object).lock())),
            set: Box::new(move |object, value| apply(object, &|settings| set(settings, value))),
        };
        self.0.into_iter().map(bound).collect()
    }
}

/// Rows of `"name" => field, "Nick", "Blurb"`, each followed by any of [`Declaration`]'s methods and a semicolon.
macro_rules! table {
    ($settings:ty {$(
        $name:literal => $($field:ident).+ $([$index:literal])?, $nick:expr, $blurb:expr
        $(, $method:ident($($argument:expr),*))*;
    )*}) => {
        $crate::elements::base::property::Table::<$settings>(vec![$(
            $crate::elements::base::property::Row::new(
                |settings: &mut $settings| &mut settings.$($field).+$([$index])?,
                $crate::elements::base::property::Declaration::new($name, $nick, $blurb)$(.$method($($argument),*))*,
            ),
        )*])
    };
}
pub(crate) use table;

/// A property of the object whose implementation is `O`.
pub struct Property<O> {
    spec: ParamSpec,
    get: Getter<O>,
    set: Setter<O>,
}

impl<O: 'static> Property<O> {
    /// One that is no plain field of any settings.
    pub fn new<M, T: PropertyType<M>>(
        declaration: Declaration<T>,
        default: T,
        get: fn(&O) -> T,
        set: fn(&O, T),
    ) -> Self {
        Self::with_spec(T::spec(&declaration, &default), get, set)
    }

    /// As [`Property::new`], for one that an interface has declared.
    pub fn with_spec<M, T: PropertyType<M>>(spec: ParamSpec, get: fn(&O) -> T, set: fn(&O, T)) -> Self {
        Property {
            spec,
            get: Box::new(move |object| get(object).write()),
            set: Box::new(move |object, value| T::read(value).into_iter().for_each(|new| set(object, new))),
        }
    }

    pub fn report(name: &str, nick: &str, blurb: &str, get: fn(&O) -> gst::Structure) -> Self {
        let spec = glib::ParamSpecBoxed::builder::<gst::Structure>(name).nick(nick).blurb(blurb).read_only().build();
        Property { spec, get: Box::new(move |object| get(object).into()), set: Box::new(|_, _| ()) }
    }

    /// The same property, of an object that has this one as a part.
    pub fn inside<Outer: 'static>(self, part: fn(&Outer) -> &O) -> Property<Outer> {
        let Property { spec, get, set } = self;
        let get: Getter<Outer> = Box::new(move |outer| get(part(outer)));
        Property { spec, get, set: Box::new(move |outer, value| set(part(outer), value)) }
    }
}

/// All the properties that a class adds. `O` is its implementation, or that of a class which it derives from.
pub struct Properties<O> {
    declare: fn() -> Vec<Property<O>>,
    declared: OnceLock<(Vec<ParamSpec>, Vec<Property<O>>)>,
}

impl<O: ObjectSubclass<Type: IsA<glib::Object>>> Properties<O> {
    pub const fn new(declare: fn() -> Vec<Property<O>>) -> Self {
        Properties { declare, declared: OnceLock::new() }
    }

    fn declared(&self) -> &(Vec<ParamSpec>, Vec<Property<O>>) {
        self.declared.get_or_init(|| {
            let properties = (self.declare)();
            (properties.iter().map(|property| property.spec.clone()).collect(), properties)
        })
    }

    pub fn specs(&self) -> &[ParamSpec] {
        &self.declared().0
    }

    /// GLib numbers a class's properties from 1.
    pub fn set(&self, object: &O::Type, id: usize, value: &Value) {
        (self.declared().1[id - 1].set)(O::from_obj(object), value)
    }

    pub fn get(&self, object: &O::Type, id: usize) -> Value {
        (self.declared().1[id - 1].get)(O::from_obj(object))
    }
}

/// Inside `impl ObjectImpl`: the methods for a static [`Properties`].
macro_rules! methods {
    ($properties:ident) => {
        fn properties() -> &'static [gst::glib::ParamSpec] {
            $properties.specs()
        }

        fn set_property(&self, id: usize, value: &gst::glib::Value, _: &gst::glib::ParamSpec) {
            $properties.set(gst::prelude::Cast::upcast_ref(&*self.obj()), id, value)
        }

        fn property(&self, id: usize, _: &gst::glib::ParamSpec) -> gst::glib::Value {
            $properties.get(gst::prelude::Cast::upcast_ref(&*self.obj()), id)
        }
    };
}
pub(crate) use methods;
