"""The layers that planning writes."""

from rail_gis.schema.definitions import Field, Layer

ORDER_KINDS = ("inspect_now", "renewal", "repair", "verify")
# Among orders of one priority and due year, the earlier rule ranks higher.
ORDER_RULES = (
    "loose_rail",
    "missing_pole",
    "missing_insulator",
    "fastener_fault",
    "rail_defect",
    "repeated_plugs",
    "defect_density",
    "rail_wear",
    "service_life",
    "soft_in_curve",
    "same_batch",
    "site_visit",
    "grade_sign",
)

WORK_ORDERS = Layer(
    "work_orders",
    "LineString",
    "Planned work; what is at one spot is drawn as a line of 1 m",
    (
        Field("order_id", "TEXT", "The order's lasting number, such as WO-0012; never given twice"),
        Field(
            "kind",
            "TEXT",
            "Its list. `inspect_now` is outside the budget, and `verify` has no price",
            ORDER_KINDS,
        ),
        Field("priority", "INTEGER", "1 at once, 2 urgent, 3 due, 4 falls due later"),
        Field("rank", "INTEGER", "Its place in its list, from 1; NULL once it is closed or not needed"),
        Field("action", "TEXT", "What to do"),
        Field("reason", "TEXT", "Why, in words"),
        Field(
            "state",
            "TEXT",
            "Yours to set. A `scheduled` order keeps its `planned_year`",
            ("open", "scheduled", "done", "dismissed"),
        ),
        Field("notes", "TEXT", "Yours to write"),
        Field("done_on", "DATE", "Yours to set: surveys up to this day do not raise the work again"),
        Field("quantity", "REAL", "How much, in `unit`"),
        Field("unit", "TEXT", "`m` of rail, or what is counted"),
        Field("cost", "REAL", "The estimate, in `currency`"),
        Field("currency", "TEXT", "The currency of the rules file"),
        Field("due_year", "INTEGER", "The year in which the rules want it done"),
        Field("planned_year", "INTEGER", "The year in which the programme starts it"),
        Field("cost_by_year", "TEXT", "What the programme spends on it in each year, as JSON"),
        Field("site", "INTEGER", "The site that bundles it with its neighbours; numbered anew by each plan"),
        Field(
            "job",
            "INTEGER",
            "Shared by renewals of both rails that are done together; numbered anew by each plan",
            since=3,
        ),
        Field("route", "TEXT", "The route's ID"),
        Field("track", "TEXT", "The track's name"),
        Field("rail", "TEXT", "The rail, looking towards rising km", ("left", "right")),
        Field("km_text", "TEXT", "The chainage of its ends, as written"),
        Field("km_from", "REAL", "The chainage of the start"),
        Field("km_to", "REAL", "The chainage of the end"),
        Field("measure_from_m", "REAL", "The start, in metres along the route"),
        Field("measure_to_m", "REAL", "The end, in metres along the route"),
        Field(
            "offset_m", "REAL", "Metres from the route's centreline, positive to the right towards rising km"
        ),
        Field("rule", "TEXT", "The rule that raised it; NULL on an order of your own", ORDER_RULES),
        Field("other_rules", "TEXT", "Further rules that the same work satisfies"),
        Field("needed", "BOOLEAN", "False once the rules no longer raise it; it stays for what you wrote"),
        Field("layer", "TEXT", "The layer of its assets"),
        Field("asset_ids", "TEXT", "Its assets, with commas between them"),
        Field("owner_ids", "TEXT", "The owner's numbers of those assets, likewise", since=3),
        Field("register_only", "BOOLEAN", "Whether any of them is known only from the register", since=3),
        Field("survey_ids", "TEXT", "The surveys that showed the need, likewise"),
        Field("found_on", "DATE", "The date of the latest of those surveys"),
    ),
)

PLANS = Layer(
    "plans",
    None,
    "One row: what the work orders were made from",
    (
        Field("planned_on", "DATE", "The day of planning"),
        Field("budget", "REAL", "The yearly budget; NULL means no limit"),
        Field("compared_budgets", "TEXT", "The budgets that were compared with it, as JSON", since=3),
        Field("rules", "TEXT", "The text of the rules file"),
        Field("surveys", "TEXT", "Each survey's ID and digest, as JSON"),
        Field("digest", "TEXT", "A hash of the assets and routes that the rules read"),
        Field("last_order", "INTEGER", "The highest order number given so far"),
    ),
)

PLAN_LAYERS: tuple[Layer, ...] = (WORK_ORDERS, PLANS)
