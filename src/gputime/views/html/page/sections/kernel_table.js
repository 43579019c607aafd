// The tables of kernels and of copies.

const perLaunch = (name) => (kernel) =>
  kernel.instructions?.[name] == null ? null : kernel.instructions[name] / kernel.instructions.launches;
const meanTime = (work) => (work.gpu_ns == null ? null : work.gpu_ns / work.calls);

function timeColumns({ gpu_ns }) {
  return [
    {
      key: "share",
      title: "Share",
      of: (work) => (work.gpu_ns == null ? null : work.gpu_ns / (gpu_ns || 1)),
      show: percent,
      meter: 1,
    },
    { key: "gpu_ns", title: "GPU time", show: duration },
    { key: "calls", title: "Calls", show: whole },
    { key: "mean_ns", title: "Each", of: meanTime, show: duration },
  ];
}

const RESOURCE_COLUMNS = [
  { key: "registers", title: "Registers", show: whole },
  { key: "shared_bytes", title: "Shared", show: size },
  { key: "occupancy", title: "Occupancy", show: percent },
  { key: "occupancy_limiter", title: "Limiter" },
];

function kernelTable(report, onPick) {
  const counter = (key, title, show) => ({ key, title, show, of: (kernel) => kernel.metrics[key] });
  const columns = [
    {
      key: "name",
      title: "Kernel",
      tip: (kernel) => kernel.full_name,
      lead: (kernel) => el("i", { class: "swatch", style: { background: kernel.colour } }),
    },
    ...timeColumns(report),
    { key: "max_ns", title: "Longest", show: duration },
    { key: "cpu_ns", title: "CPU time", show: duration },
    ...RESOURCE_COLUMNS,
    counter("sm_activity", "SMs", percent),
    counter("dram_use", "DRAM", percent),
    { key: "bound", title: "Bound by", of: (kernel) => kernel.verdict?.bound },
    { key: "warp_instructions_each", title: "Warp instr. each", of: perLaunch("warp"), show: quantity },
  ];
  return new Table(columns, report.kernels, onPick);
}

function kernelSection(report, table) {
  const oninput = ({ target }) => {
    const words = target.value.toLowerCase().split(" ");
    const searched = (kernel) => `${kernel.name} ${kernel.full_name} ${kernel.mangled_name}`.toLowerCase();
    table.filter((kernel) => words.every((word) => searched(kernel).includes(word)));
  };
  const filter = el("input", {
    type: "search",
    placeholder: "Filter by name",
    "aria-label": "Filter kernels by name",
    oninput,
  });
  const copies = [
    { key: "name", title: "Direction" },
    ...timeColumns(report),
    { key: "cpu_ns", title: "CPU time", show: duration },
    { key: "bytes", title: "Size", show: size },
    { key: "bytes_per_s", title: "Bandwidth", show: bandwidth },
    { key: "pageable_bytes", title: "Pageable", show: size },
  ];
  const disturbed =
    !report.keeps_timing &&
    report.gpu_ns &&
    hint("Launches ran alone, so these times are not the program's own.");
  return [
    report.kernels.length > 0 && [
      heading("Kernels", filter, table.csv),
      el("div", { class: "card" }, table.node, disturbed),
    ],
    report.copies.length > 0 && tableCard("Copies", copies, report.copies),
  ];
}
