"""The names of ONNX Runtime's that are not here, and why.

To ask for one is an `AttributeError`, so a program that looks before it leaps takes its other path.
"""

from typing import TYPE_CHECKING, NoReturn

_NAMES_BY_REASON = {
    "it has no LoRA adapters, so merge them into the weights": """
        AdapterFormat LoraAdapter add_active_adapter
    """,
    "it lowers a model as it loads, and neither writes nor reads compiled ones": """
        ModelCompiler ModelPackage ModelPackageComponentContext ModelPackageContext
        ModelPackageOptions ModelPackageWriteMode OrtCompileApiFlags OrtEpContextData
        OrtEpContextDataBuffer OrtExternalInitializerInfo clear_ep_context_data_read_func
        set_ep_context_data_read_func
    """,
    "it has one provider and one device, the CPU": """
        OrtDeviceVendorId OrtEpAssignedNode OrtEpAssignedSubgraph OrtEpDevice
        OrtExecutionProviderDevicePolicy OrtHardwareDevice OrtHardwareDeviceType OrtSyncStream
        add_provider add_provider_for_devices copy_tensors create_ortvalue_from_shape_and_type
        cuda_version get_ep_devices get_input_epdevices get_provider_graph_assignment_info
        get_tuning_results has_providers register_execution_provider_library release_captured_graph
        set_ep_dynamic_options set_provider_selection_policy set_provider_selection_policy_delegate
        set_tuning_results unregister_execution_provider_library
    """,
    "it plans a model's memory itself, and has no allocators to choose": """
        OrtAllocatorType OrtArenaCfg OrtDeviceMemoryType OrtMemType OrtMemoryInfo
        OrtMemoryInfoDeviceType create_and_register_allocator create_and_register_allocator_v2
        get_input_memory_infos get_output_memory_infos
    """,
    "its inputs and outputs are dense": """
        OrtSparseFormat SparseTensor as_sparse_tensor ort_value_from_sparse_tensor
    """,
    "vectors of values are for training, so use lists": """
        get_outputs_as_ortvaluevector run_with_ortvaluevector
    """,
    "a load cannot be cancelled": "set_load_cancellation_flag",
    "set intra_op_num_threads for each session": "set_global_thread_pool_sizes",
    "it writes no log": "print_debug_info set_default_logger_callback",
    "that belongs to how ONNX Runtime's own package is put together": """
        import_capi_exception onnxruntime_validation package_name version
    """,
}

_REASONS = {name: reason for reason, names in _NAMES_BY_REASON.items() for name in names.split()}


def refuse(owner: str, name: str) -> NoReturn:
    if name in _REASONS:
        raise AttributeError(f"Headrace lacks {owner}.{name}: {_REASONS[name]}")
    raise AttributeError(f"{owner} has no attribute {name!r}")


class ExplainsAbsence:
    """A base for classes that lack some of the original's methods."""

    # A type checker would take it to mean that any name is there.
    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            refuse(type(self).__name__, name)
