"""The kernels of `subject`, in order: `working_image`, `superpixels`, `graph_cut`, `full_size_mask`."""
