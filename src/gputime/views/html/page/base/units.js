// Quantities as people read them, in the manner of units.py.

function scaled(step, names, digits = 3) {
  return (value) => {
    let power = 0;
    for (; Math.abs(value) >= 999.5 && power < names.length - 1; power++) value /= step;
    return `${Number(value.toPrecision(digits))} ${names[power]}`.trim();
  };
}

const whole = (value) => Math.round(value).toLocaleString("en-US");
const quantity = scaled(1000, ["", "k", "M", "G", "T", "P"]);
const [duration, fineDuration] = [3, 6].map((digits) => scaled(1000, ["ns", "µs", "ms", "s"], digits));
const size = scaled(1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
const bandwidth = scaled(1000, ["B/s", "kB/s", "MB/s", "GB/s", "TB/s"]);
const flopRate = scaled(1000, ["FLOP/s", "kFLOP/s", "MFLOP/s", "GFLOP/s", "TFLOP/s", "PFLOP/s"]);
const ratio = (value) => (value >= 1000 ? whole(value) : String(Number(value.toPrecision(3))));
const percent = (share) => (share > 0 && share < 0.001 ? "<0.1%" : `${Number((share * 100).toFixed(1))}%`);
const counted = (count, one, many = `${one}s`) => `${whole(count)} ${count === 1 ? one : many}`;

function inUnit(unit) {
  const known = {
    fraction: percent,
    ns: duration,
    bytes: size,
    "bytes/s": bandwidth,
    count: whole,
    ratio,
    "": ratio,
  };
  return (
    known[unit] ??
    ((value) => `${value >= 1e6 ? quantity(value) : ratio(value)}${/^\w/.test(unit) ? " " : ""}${unit}`)
  );
}

// With the digits that tell apart times that are this far apart.
function moment(ns, stepNs = 1) {
  return `${(ns / 1e9).toFixed(Math.min(Math.max(Math.ceil(9 - Math.log10(stepNs) - 1e-9), 0), 9))} s`;
}

// Round values from first to last, at most about this many.
function ticks(first, last, most) {
  const rough = (last - first) / most || 1;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const values = [];
  for (let at = Math.ceil(first / step); at * step <= last; at++) values.push(at * step);
  return { step, values };
}

const sum = (values) => values.reduce((total, value) => total + value, 0);
const greatest = (values) => values.reduce((most, value) => Math.max(most, value), 0);

// The first position whose value is above this one. The values must be in order.
function firstAbove(values, value, first = 0) {
  for (let last = values.length; first < last;) {
    const middle = (first + last) >>> 1;
    if (values[middle] > value) last = middle;
    else first = middle + 1;
  }
  return first;
}
