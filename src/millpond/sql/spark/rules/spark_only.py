"""The functions of Spark 4.3 that have no rule. A call of one is refused on DuckDB, and is no mistake on Spark."""

from millpond.sql.spark.translation.values import Unsupported

_NAMES = """
aes_decrypt aes_encrypt and approx_top_k approx_top_k_accumulate approx_top_k_combine approx_top_k_estimate collate
collation collations collect_union count_min_sketch counter_diff current_path current_time from_avro from_protobuf
histogram_numeric hll_sketch_agg hll_sketch_estimate hll_union hll_union_agg identifier input_file_block_length
input_file_block_start java_method kll_merge_agg_bigint kll_merge_agg_double kll_merge_agg_float
kll_sketch_agg_bigint kll_sketch_agg_double kll_sketch_agg_float kll_sketch_get_n_bigint kll_sketch_get_n_double
kll_sketch_get_n_float kll_sketch_get_quantile_bigint kll_sketch_get_quantile_double kll_sketch_get_quantile_float
kll_sketch_get_rank_bigint kll_sketch_get_rank_double kll_sketch_get_rank_float kll_sketch_merge_bigint
kll_sketch_merge_double kll_sketch_merge_float kll_sketch_to_string_bigint kll_sketch_to_string_double
kll_sketch_to_string_float localtime make_time measure not or python_worker_logs randstr reflect schema_of_avro
schema_of_xml sentences spark_partition_id sql_keywords st_asbinary st_geogfromwkb st_geomfromwkb st_setsrid st_srid
theta_difference theta_intersection theta_intersection_agg theta_sketch_agg theta_sketch_estimate theta_union
theta_union_agg time time_diff time_from_micros time_from_millis time_from_seconds time_to_micros time_to_millis
time_to_seconds time_trunc timestamp_nanos to_avro to_protobuf to_time to_xml try_aes_decrypt try_reflect try_to_time
tuple_difference_double tuple_difference_integer tuple_difference_theta_double tuple_difference_theta_integer
tuple_intersection_agg_double tuple_intersection_agg_integer tuple_intersection_double tuple_intersection_integer
tuple_intersection_theta_double tuple_intersection_theta_integer tuple_sketch_agg_double tuple_sketch_agg_integer
tuple_sketch_estimate_double tuple_sketch_estimate_integer tuple_sketch_summary_double tuple_sketch_summary_integer
tuple_sketch_theta_double tuple_sketch_theta_integer tuple_union_agg_double tuple_union_agg_integer tuple_union_double
tuple_union_integer tuple_union_theta_double tuple_union_theta_integer uniform unix_nanos version
"""
SPARK_ONLY = frozenset(_NAMES.split())
_AGGREGATE_NAMES = """
approx_top_k approx_top_k_accumulate approx_top_k_combine collect_union count_min_sketch
histogram_numeric measure
"""
SPARK_ONLY_AGGREGATES = frozenset([*_AGGREGATE_NAMES.split(), *(name for name in SPARK_ONLY if "_agg" in name)])

_INSTEAD = {"identifier": "give it a literal"}


def refusal(name: str, what: str) -> Unsupported:
    """With a hint at what does the same on DuckDB, where there is something."""
    mistake = Unsupported(what)
    if name in _INSTEAD:
        mistake.hint = f"{_INSTEAD[name]}, or {mistake.hint}"
    return mistake
