// Applies a sampling plan to one field, as Plan.decide does. The tables come from monitor/sequential/portable.py.
// A bout is a list of [count, inspected] rows, without its blanks.

const sum = (values) => values.reduce((a, b) => a + b, 0);
const signal = (below, above) => (above ? "above" : below ? "below" : "continue");

function logSum(logs) {
  const peak = logs.reduce((a, b) => Math.max(a, b), -Infinity);
  return peak + Math.log(sum(logs.map((each) => Math.exp(each - peak))));
}

export class Refusal extends Error {
  constructor(message, bout) {
    super(message);
    this.bout = bout;
  }
}

// Each rule yields its checks in turn. A check has the bout, the units and count so far, a value with the limits
// below and above it, and the decision.
function* boutsSoFar(plan, bouts) {
  let units = 0;
  let total = 0;
  for (const [bout, rows] of bouts.entries()) {
    const size = plan.clustered ? rows.length : sum(rows.map((row) => row[1]));
    const count = sum(rows.map((row) => row[0]));
    units += size;
    total += count;
    yield { bout, rows, size, count, units, total };
  }
}

function compared(at, value, below, above) {
  return { ...at, value, below, above, decision: signal(value <= below, value >= above) };
}

function* numbers(plan, bouts) {
  const rule = plan.rule;
  let [units, total, row] = [0, 0, 0];
  for (const [bout, rows] of bouts.entries()) {
    for (const [count, inspected] of rows) {
      units += plan.clustered ? 1 : inspected;
      total += count;
      if (units > rule.units[row]) {
        throw new Refusal(
          `This takes the field to ${units} units, past the plan's check at ${rule.units[row]}, so its error rates ` +
            "would not hold. Enter each unit's own count, or a total that ends at the check.",
          bout,
        );
      }
      if (units === rule.units[row]) yield compared({ bout, units, total }, total, rule.below[row], rule.above[row++]);
    }
    yield { bout, units, total, value: total, decision: "continue" };
  }
}

function* lines(plan, bouts) {
  const { units, below, above } = plan.rule;
  for (const at of boutsSoFar(plan, bouts)) {
    const next = units.findIndex((each) => each >= at.units);
    const cut = Math.floor(((below.at(-1) + 0.5) * at.units) / units.at(-1));
    if (next < 0) yield compared(at, at.total, cut, cut + 1);
    else yield compared(at, at.total, below[units[next] === at.units ? next : next - 1] ?? -1, above[next]);
  }
}

function* evidence(plan, bouts, [below, above] = plan.rule.evidence.bounds) {
  const { sides, start, timed } = plan.rule.evidence;
  const sums = [[...start], [...start]];
  for (const at of boutsSoFar(plan, bouts)) {
    const row = plan.seasonal ? at.bout : 0;
    let [low, high] = sides.map(({ perCount, perUnit }, side) => {
      sums[side] = sums[side].map((each, i) => each + perCount[row][i] * at.count - perUnit[row][i] * at.size);
      return logSum(sums[side]) - Math.log(start.length);
    });
    if (timed) [low, high] = [low - high, high - low];
    // One line is drawn for the two sides: that of the side which is nearer to stopping.
    const value = high / above >= low / below ? Math.max(high, 0) : -Math.max(low, 0);
    yield { ...at, value, below: -below, above, weighed: true, decision: signal(low > below, high > above) };
  }
}

function* season(plan, bouts) {
  const { units, points, below, above, fallbackBounds } = plan.rule;
  let score = 0;
  for (const at of boutsSoFar(plan, bouts)) {
    if (at.size !== units[0]) return yield* [...evidence(plan, bouts, fallbackBounds[at.bout])].slice(at.bout);
    score += at.count * points[at.bout];
    yield compared(at, score, below[at.bout], above[at.bout]);
  }
}

// ln[k (k + 1) ... (k + count - 1) / k^count]: the first terms one by one, and the rest by Stirling's series.
function logRising(count, k) {
  const first = Math.min(count, 100);
  let log = 0;
  for (let i = 1; i < first; i++) log += Math.log1p(i / k);
  const [rest, from] = [count - first, k + first];
  if (!rest) return log;
  const stirling = (from + rest - 0.5) * Math.log1p(rest / from) - rest - rest / (12 * from * (from + rest));
  return log + stirling + rest * Math.log1p(first / k);
}

function logLikelihood(plan, count, size, mean, k) {
  const found = count * Math.log(mean);
  if (!plan.proportion) return found + logRising(count, size * k) - (count + size * k) * Math.log1p(mean / k);
  const clumped = logRising(count, mean * k) + logRising(size - count, (1 - mean) * k) - logRising(size, k);
  return found + (size - count) * Math.log1p(-mean) + (plan.clustered ? clumped : 0);
}

function logBayesFactor(plan, at) {
  const { means, clumping, logWeights, endless, firstAbove, smallBouts, hypothesis } = plan.rule;
  const slot = plan.seasonal ? at.bout : 0;
  const tabled = smallBouts[slot][`${at.count}/${at.size}`];
  if (tabled !== undefined) return tabled;
  const rows = plan.totalsSuffice ? [[at.count, at.size]] : at.rows;
  const logs = means.map(
    (mean, i) => logWeights[i] + sum(rows.map(([count, size]) => logLikelihood(plan, count, size, mean, clumping[i]))),
  );
  if (endless) {
    const [before, last] = logs.splice(-2);
    if (before - last > 1e-9) logs.push(last - Math.log(before - last));
    else if (!(hypothesis === "absent" && at.count)) {
      throw new Refusal(
        "STBP has no answer: a bout this small, of counts this clumped, cannot rule out an infinite density. " +
          "Add more units to it, or use a designed plan.",
        at.bout,
      );
    }
  }
  if (hypothesis === "absent") return at.count ? -Infinity : -logSum(logs);
  const cut = firstAbove[slot];
  return (logSum(logs.slice(cut)) - logSum(logs.slice(0, cut))) * (hypothesis === "above" ? 1 : -1);
}

function* stbp(plan, bouts) {
  const { prior, limit, criteria, hypothesis } = plan.rule;
  const sign = hypothesis === "above" ? 1 : -1;
  const [below, above] = criteria.map((each) => sign * each).sort((a, b) => a - b);
  let score = prior;
  for (const at of boutsSoFar(plan, bouts)) {
    score = Math.min(Math.max(score, -limit), limit) + (at.size ? logBayesFactor(plan, at) : 0);
    const value = Math.min(Math.max(sign * score, -1e300), 1e300);
    yield { ...at, value, below, above, weighed: true, decision: signal(value < below, value > above) };
  }
}

// The checks up to the decision. Counts after it are ignored.
export function decide(plan, bouts) {
  const checks = [];
  for (const check of { numbers, lines, evidence, season, stbp }[plan.rule.kind](plan, bouts)) {
    checks.push(check);
    if (check.decision !== "continue") break;
  }
  const last = checks.at(-1) ?? { decision: "continue", units: 0, total: 0, bout: -1 };
  return { decision: last.decision, units: last.units, total: last.total, boutsUsed: last.bout + 1, checks };
}
