"""The words that may stand before a bracket in a statement that only does what it seems to."""

#: Built-in functions that change nothing, and read no table, file, setting or address.
PURE = frozenset(
    """
    abs acos asin atan atan2 cbrt ceil ceiling cos cot degrees div div0 exp floor gcd lcm ln log log10 log2
    mod pi pow power radians rand random round safe_divide sign sin sqrt square tan trunc truncate
    width_bucket

    ascii bin_to_uuid btrim char char_length character_length charindex chr concat concat_ws contains decode
    encode ends_with field find_in_set format group_concat hex host inet_aton inet_ntoa initcap instr
    isnumeric lcase left len length locate lower lpad ltrim md5 mid octet_length overlay patindex position
    printf quote quote_ident quote_literal regexp_contains regexp_count regexp_extract regexp_extract_all
    regexp_instr regexp_like regexp_match regexp_matches regexp_replace regexp_split_to_array
    regexp_split_to_table regexp_substr repeat replace reverse right rpad rtrim sha1 sha2 sha256 similarity
    space split split_part starts_with string_split string_to_array strpos stuff substr substring
    substring_index to_hex to_varchar translate trim ucase unaccent unhex unicode upper uuid_to_bin

    adddate age clock_timestamp convert_timezone convert_tz curdate current_date current_time
    current_timestamp curtime date date_add date_bin date_diff date_format date_part date_sub date_trunc
    dateadd datediff datename datepart daterange datetime datetime_add datetime_diff datetime_sub
    datetime_trunc day dayname dayofmonth dayofweek dayofyear eomonth epoch epoch_ms extract format_date
    format_timestamp from_unixtime getdate getutcdate hour isfinite julianday justify_days justify_hours
    justify_interval last_day localtime localtimestamp make_date make_interval make_time make_timestamp minute
    month monthname now parse_date quarter sec_to_time second str_to_date strftime strptime subdate sysdate
    sysdatetime time time_bucket time_to_sec timediff timestamp timestamp_add timestamp_diff timestamp_micros
    timestamp_millis timestamp_seconds timestamp_sub timestamp_trunc timestampadd timestampdiff timezone
    to_char to_date to_number to_timestamp tsrange tstzrange unix_timestamp unixepoch utc_timestamp week
    weekday year yearweek

    any_value approx_count_distinct approx_quantiles arg_max arg_min array_agg avg bit_and bit_or bool_and
    bool_or corr count count_big count_if countif covar_pop covar_samp cume_dist dense_rank every first_value
    grouping lag last_value lead listagg max max_by median min min_by mode nth_value ntile percent_rank
    percentile_cont percentile_disc quantile_cont quantile_disc rank ratio_to_report regr_intercept regr_slope
    row_number stddev stddev_pop stddev_samp stdev string_agg sum total var_pop var_samp variance

    cast coalesce convert greatest if iff ifnull iif isnull least nullif num_nonnulls num_nulls nvl nvl2
    pg_typeof safe_cast try_cast try_convert try_to_date try_to_number typeof zeroifnull

    array_append array_cat array_contains array_length array_lower array_position array_prepend array_remove
    array_size array_to_json array_to_string array_upper cardinality flatten generate_series
    generate_subscripts list_contains unnest

    json json_agg json_array json_array_elements json_array_elements_text json_array_length json_arrayagg
    json_build_array json_build_object json_contains json_each json_each_text json_extract json_extract_path
    json_extract_path_text json_extract_scalar json_group_array json_group_object json_insert json_keys
    json_length json_object json_object_agg json_object_keys json_objectagg json_patch json_query json_remove
    json_replace json_set json_table json_to_record json_to_recordset json_tree json_type json_typeof
    json_unquote json_valid json_value jsonb_agg jsonb_array_elements jsonb_array_elements_text
    jsonb_array_length jsonb_build_array jsonb_build_object jsonb_each jsonb_each_text jsonb_extract_path
    jsonb_extract_path_text jsonb_object_agg jsonb_object_keys jsonb_path_exists jsonb_path_query jsonb_pretty
    jsonb_set jsonb_strip_nulls jsonb_to_record jsonb_to_recordset jsonb_typeof object_construct parse_json
    row_to_json to_json to_jsonb

    bm25 highlight phraseto_tsquery plainto_tsquery snippet to_tsquery to_tsvector ts_headline ts_rank
    ts_rank_cd websearch_to_tsquery

    current_database current_schema current_user database db_name format_type gen_random_uuid last_insert_id
    last_insert_rowid newid pg_column_size pg_size_pretty sqlite_version uuid version
    """.split()  # noqa: SIM905
)

#: Built-in functions that describe the database, each with the system table that it reads.
DESCRIBING: dict[str, tuple[str, ...]] = {
    name: tuple(table.split("."))
    for table, names in {
        "pg_catalog.pg_attrdef": "pg_get_expr",
        "pg_catalog.pg_class": "pg_table_is_visible pg_get_serial_sequence pg_get_partkeydef"
        " pg_relation_size pg_table_size pg_indexes_size pg_total_relation_size",
        "pg_catalog.pg_constraint": "pg_get_constraintdef",
        "pg_catalog.pg_description": "obj_description col_description",
        "pg_catalog.pg_index": "pg_get_indexdef",
        "pg_catalog.pg_proc": "pg_get_functiondef pg_get_function_arguments pg_get_function_result",
        "pg_catalog.pg_rewrite": "pg_get_viewdef pg_get_ruledef",
        "pg_catalog.pg_statistic_ext": "pg_get_statisticsobjdef",
        "pg_catalog.pg_trigger": "pg_get_triggerdef",
        "sqlite_master": "pragma_table_info pragma_table_xinfo pragma_index_list pragma_index_info"
        " pragma_foreign_key_list",
    }.items()
    for name in names.split()
}

#: Keywords, which the parser never takes for a function of the user's own where they are syntax.
SYNTAX = frozenset(
    """
    against all and any apply array as bernoulli between by case check conflict cube default distinct else
    except exists filter from group having identity ilike in include index insert intersect interval is join
    key lateral like limit match materialized not offset on or over overlaps pivot qualify returning rollup
    row sample select set sets some struct system tablesample then top union unique unpivot using value values
    when where
    """.split()  # noqa: SIM905
)
