//! Cases that the fuzzer found.

#[test]
fn a_data_gradient_with_a_stride_near_the_limit() {
    fuzz::check(
        r#"{"element":"Bf16", "operation":{"Conv":{"axes":[{"dilation":5060, "size":14949,
            "stride":2147483645, "window":2}], "batch":2, "groups":1, "inputs":1,
            "outputs":96, "pass":"Data"}}, "seed":969277884}"#,
    );
}

#[test]
fn a_transposed_convolution_whose_stride_times_dilation_overflows() {
    fuzz::check(
        r#"{"element":"Bf16", "operation":{"Conv":{"axes":[{"dilation":188389, "size":2,
            "stride":188389, "window":4}], "batch":8, "groups":1, "inputs":1,
            "outputs":1, "pass":{"Forward":{"activation":"Relu"}},
            "transposed":true}}, "seed":3137968418}"#,
    );
}

#[test]
fn a_filter_gradient_with_far_padding() {
    fuzz::check(
        r#"{"operation":{"Conv":{"axes":[{"after":536870902, "size":2, "stride":5792,
            "window":1}], "batch":331, "groups":1, "inputs":1, "outputs":6,
            "pass":"Filter"}}, "seed":2452820692}"#,
    );
}

#[test]
fn a_transposed_convolution_that_crops_nearly_all() {
    fuzz::check(
        r#"{"data":"Signed", "element":"F64", "operation":{"Conv":{"axes":[{"after":293463,
            "before":15456, "size":1, "window":308927}], "batch":1, "groups":1,
            "inputs":7, "outputs":32, "pass":{"Forward":{"activation":"Identity"}},
            "transposed":true}}, "seed":3014899430,
            "settings":{"deterministic":true}}"#,
    );
}

#[test]
fn a_transposed_convolution_with_both_strides_and_dilations() {
    fuzz::check(
        r#"{"operation":{"Conv":{"pass":{"Forward":{"activation":{"LeakyRelu":0.125}}},
            "transposed":true, "batch":1, "groups":1, "inputs":2, "outputs":2,
            "axes":[{"size":2, "window":5, "stride":3, "dilation":3, "before":6,
            "after":6, "output_padding":1}, {"size":1, "window":3, "stride":3,
            "dilation":2, "before":2, "after":2, "output_padding":2}, {"size":11,
            "window":3, "stride":2, "before":2, "after":2, "output_padding":1}]}},
            "element":"F16", "data":"Coarse", "seed":1741988579}"#,
    );
}

#[test]
fn a_dilated_pooling_that_spans_billions_of_positions() {
    fuzz::check(
        r#"{"operation":{"Pool":{"axes":[{"after":616585216, "dilation":308292608, "window":3},
            {"after":3, "before":3, "size":1, "window":5}], "backward":true,
            "batch":2, "channels":10, "count_padding":true}}, "seed":959681138}"#,
    );
}

#[test]
fn the_gradient_of_a_maximum_of_a_billion_taps() {
    fuzz::check(
        r#"{"data":"Constant", "element":"Bf16", "operation":{"Pool":{"axes":[{"size":1,
            "stride":111943918, "window":1}, {"after":537215604,
            "before":1073380559, "size":19454, "stride":192, "window":1610612545}],
            "backward":true, "batch":1, "channels":1, "count_padding":true,
            "max":true}}, "seed":1721285183}"#,
    );
}

#[test]
fn the_gradient_of_an_average_that_upsamples() {
    fuzz::check(
        r#"{"data":"Constant", "element":"F32", "operation":{"Pool":{"adaptive":true,
            "axes":[{"size":3, "window":9956}, {"size":2, "window":1}],
            "backward":true, "batch":6, "channels":1, "count_padding":true}},
            "seed":1842112392, "settings":{"deterministic":true}}"#,
    );
}

#[test]
fn a_mean_on_cudnn_with_asymmetric_padding() {
    fuzz::check(
        r#"{"element":"F64", "operation":{"Pool":{"axes":[{"after":1, "window":2}], "batch":1,
            "channels":1, "count_padding":true}}, "settings":{"require_cudnn":true}}"#,
    );
}

#[test]
fn the_gradient_of_a_maximum_of_nan_on_cudnn() {
    fuzz::check(
        r#"{"data":"NonFinite", "operation":{"Pool":{"axes":[{"after":3, "before":3, "size":2,
            "window":4}], "backward":true, "batch":1, "channels":6, "max":true}},
            "seed":3730912876, "settings":{"require_cudnn":true}}"#,
    );
}

#[test]
fn the_gradient_of_a_maximum_of_minus_infinity_on_cudnn() {
    fuzz::check(
        r#"{"data":"Masked", "operation":{"Pool":{"axes":[{"after":5, "before":5, "window":6},
            {"after":5, "before":5, "window":6}], "backward":true, "batch":1,
            "channels":1, "max":true}}, "settings":{"require_cudnn":true}}"#,
    );
}

#[test]
fn a_maximum_of_nan_on_an_engine_that_cudnn_compiles() {
    fuzz::check(
        r#"{"operation":{"Pool":{"max":true, "count_padding":true, "batch":3, "channels":8,
            "axes":[{"size":1, "window":3, "before":2, "after":1}, {"size":15388,
            "window":3, "stride":3, "before":1, "after":1}, {"size":1, "window":3,
            "stride":2, "before":1, "after":1}]}}, "element":"F32",
            "data":"NonFinite", "seed":1034202820, "settings":{"propagate_nan":true,
            "require_cudnn":true}}"#,
    );
}

#[test]
fn an_activation_of_millions_of_elements_on_cudnn() {
    fuzz::check(
        r#"{"data":"Positive", "element":"F32", "operation":{"Activation":{"backward":true,
            "dims":[154, 17026, 1, 1], "function":"GeluTanh"}}, "seed":2891408426,
            "settings":{"deterministic":true, "require_cudnn":true}}"#,
    );
}

#[test]
fn a_leaky_slope_of_zero_on_cudnn() {
    fuzz::check(
        r#"{"data":"Masked", "operation":{"Activation":{"dims":[4, 1, 1],
            "function":{"LeakyRelu":0.0}}}, "seed":1497705120,
            "settings":{"require_cudnn":true}}"#,
    );
}

#[test]
fn more_groups_than_a_grid_has_blocks() {
    fuzz::check(
        r#"{"operation":{"Conv":{"pass":"Data", "batch":2, "groups":124408, "inputs":1,
            "outputs":8, "axes":[{"size":1, "window":1}]}}, "element":"Bf16",
            "call":"InPlace", "placements":[{"order":"ChannelsLast"}]}"#,
    );
}

#[test]
fn an_odd_number_of_groups_of_four_channels() {
    fuzz::check(
        r#"{"operation":{"Conv":{"pass":"Data", "transposed":true, "batch":1, "groups":17,
            "inputs":4, "outputs":4, "axes":[{"size":1, "window":1}]}},
            "element":"F16", "call":"InPlace",
            "placements":[{"order":"ChannelsLast"}],
            "settings":{"propagate_nan":true}}"#,
    );
}

#[test]
fn the_filter_gradient_of_an_odd_number_of_groups() {
    fuzz::check(
        r#"{"operation":{"Conv":{"pass":"Filter", "transposed":true, "batch":143, "groups":59,
            "inputs":4, "outputs":4, "axes":[{"size":21, "window":2, "before":1,
            "after":1}]}}, "element":"F16", "call":"Planned",
            "placements":[{"order":"ChannelsLast"}]}"#,
    );
}

#[test]
fn a_tuned_filter_gradient_with_asymmetric_padding() {
    fuzz::check(
        r#"{"operation":{"Conv":{"pass":"Filter", "batch":2, "groups":4, "inputs":11,
            "outputs":11, "axes":[{"size":60, "window":255, "before":17,
            "after":180}, {"size":42, "window":3, "stride":2, "before":1,
            "after":1}]}}, "element":"Bf16", "call":"Planned",
            "placements":[{"order":"ChannelsFirst"}], "settings":{"tune":true}}"#,
    );
}

#[test]
fn an_odd_number_of_groups_of_four_filters() {
    fuzz::check(
        r#"{"element":"F16", "operation":{"Conv":{"pass":"Data", "batch":1, "groups":69,
            "inputs":1, "outputs":4, "axes":[{"window":3, "stride":3, "before":1, "after":1},
            {"window":3, "stride":3, "before":1, "after":1}]}}, "call":"Into",
            "placements":[{"order":"ChannelsLast"}], "settings":{"deterministic":true}}"#,
    );
}

#[test]
fn a_data_gradient_with_a_stride_past_16_bits() {
    fuzz::check(
        r#"{"operation":{"Conv":{"pass":"Data", "batch":12, "groups":1, "inputs":4, "outputs":4,
            "axes":[{"size":8, "window":3, "stride":131073, "before":262141, "after":262141},
            {"size":4, "window":3, "before":1, "after":1}]}},
            "placements":[{"order":"ChannelsLast"}]}"#,
    );
}

/// cuDNN's gradient misreads a bias that is broadcast along the queries.
#[test]
fn a_bias_that_all_queries_share_reaches_the_gradient_of_attention() {
    fuzz::check(
        r#"{"call":"Allocating","data":"Constant","element":"Bf16","operation":{"Attention":{"backward":true,"batch":3,"bias":[true,true,true,false],"causal":null,"depth":40,"dropout":null,"group":3,"key_heads":6,"key_lengths":null,"keys":2,"mask":null,"queries":3,"query_lengths":null,"scale":null,"sequence_major":false,"training":false,"value_depth":40}},"placements":[{"broadcast":[0,2,3],"gaps":[5],"offset":0,"order":"ChannelsLast","squeezed":true},{"broadcast":[],"gaps":[0,0,0,2],"offset":0,"order":"ChannelsLast","squeezed":false}],"seed":3038606317,"settings":{"deterministic":false,"propagate_nan":false,"require_cudnn":false,"tf32":false,"tune":false,"workspace_limit":null}}"#,
    );
}

/// With a mask in a tensor, cuDNN's gradient leaves dropout's scale in the output's products.
#[test]
fn dropout_scales_the_whole_gradient_of_attention() {
    fuzz::check(
        r#"{"call":"Into","data":"Signed","element":"F16","operation":{"Attention":{"backward":true,"batch":1,"bias":null,"causal":null,"depth":128,"dropout":0.1,"group":1,"key_heads":5,"key_lengths":"I64","keys":16,"mask":null,"queries":4,"query_lengths":null,"scale":null,"sequence_major":true,"training":true,"value_depth":128}},"placements":[{"broadcast":[],"gaps":[],"offset":3,"order":"ChannelsLast","squeezed":false},{"broadcast":[],"gaps":[],"offset":0,"order":"ChannelsLast","squeezed":false},{"broadcast":[],"gaps":[0,11],"offset":14,"order":{"Shuffled":946284384},"squeezed":false}],"seed":1318034377,"settings":{"deterministic":false,"propagate_nan":false,"require_cudnn":false,"tf32":false,"tune":false,"workspace_limit":null}}"#,
    );
}
