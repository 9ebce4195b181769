// The sum of study/ownership.py, on the prices in the form. A test holds the two equal.
const form = document.querySelector(".calculator");
const inputs = JSON.parse(form.dataset.inputs);
const fields = [...form.querySelectorAll("input")];

function cost({name, held, per_s, bill}) {
  const price = key => form.elements[key]?.valueAsNumber ?? 0, term = key => price(`costs.${key}`);
  const hours = inputs.hours_a_month, gpus = held.gpus + held.spare_gpus;
  const network = bill.reduce((sum, [key, count]) => sum + count * price(key), 0);
  const capital = gpus * (price("gpus.price") + (network + held.lasers * term("laser")) / held.gpus);
  const rate = term("interest") / 12, months = 12 * term("years");
  const annuity = rate ? rate / -Math.expm1(-months * Math.log1p(rate)) : 1 / months;
  const drawnKw = ((held.gpus + inputs.idle_power_share * held.spare_gpus) * held.gpu_w + held.network_w) / 1e3;
  const ratedKw = gpus * (held.gpu_w + held.network_w / held.gpus) / 1e3;
  const monthly = capital * annuity
    + drawnKw * term("draw") * term("pue") * term("electricity") * hours
    + ratedKw * term("space")
    + gpus * term("support")
    + held.laser_faults_per_s * 3600 * hours * term("visit");
  return {name, capital, usd: per_s ? monthly / hours / 3600 / per_s : Infinity};
}

// A baseline's search compares closed forms. Their error on its first choice is taken to hold for the others.
const WORTHWHILE = 1 - 2e-4;
for (const offer of inputs.offers) {
  // One that seems cheaper already had only been given the benefit of the doubt.
  offer.contenders = offer.contenders.filter(each => cost(each).usd >= WORTHWHILE * cost(offer.contenders[0]).usd);
}

function chosenAgain(offer) {
  const own = cost(offer), weighed = offer.contenders.map(cost);
  const best = weighed.reduce((one, other) => other.usd < one.usd ? other : one, weighed[0]);
  if (!best || !(best.usd < WORTHWHILE * weighed[0].usd)) return own;
  return {...best, usd: own.usd * best.usd / weighed[0].usd, estimated: true};
}

function showRanking(ranked) {
  const body = form.querySelector("tbody"), dearest = Math.max(...ranked.map(one => one.usd).filter(isFinite));
  const figure = (value, options) => isFinite(value) ? value.toLocaleString("en", options) : "-";
  body.replaceChildren();
  for (const [place, {name, usd, capital, estimated}] of ranked.entries()) {
    const row = body.insertRow();
    row.dataset.usd = usd;
    row.insertCell().textContent = name;
    for (const textContent of [
      (estimated ? "≈ " : "") + figure(usd, {minimumSignificantDigits: 4, maximumSignificantDigits: 4}),
      place ? figure(usd / ranked[0].usd - 1, {style: "percent", minimumFractionDigits: 1}) : "",
      figure(capital, {style: "currency", currency: "USD", notation: "compact", maximumSignificantDigits: 4}),
    ]) Object.assign(row.insertCell(), {textContent, className: "number"});
    const bar = Object.assign(document.createElement("div"), {className: "bar"});
    row.insertCell().appendChild(bar).style.width = `${isFinite(usd) && dearest ? 100 * usd / dearest : 0}%`;
  }
}

function asYaml(changed) {
  const file = {};
  for (const field of changed) {
    const path = field.parentNode.title.split("."), last = path.pop();
    path.reduce((section, key) => section[key] ??= {}, file)[last] = field.valueAsNumber;
  }
  const lines = (section, indent) => Object.entries(section).flatMap(([key, value]) =>
    typeof value === "object" ? [`${indent}${key}:`, ...lines(value, `${indent}  `)] : [`${indent}${key}: ${value}`]);
  return lines(file, "").join("\n");
}

const ranking = () => inputs.offers.map(chosenAgain).sort((one, other) => one.usd - other.usd);
const firstWinner = ranking()[0].name;

function update() {
  const status = form.querySelector("[role=status]"), invalid = fields.find(field => !field.validity.valid);
  const changed = fields.filter(field => field.classList.toggle("changed", field.value !== field.defaultValue));
  form.lastElementChild.hidden = !changed.length;
  form.querySelector("table").style.opacity = invalid ? 0.3 : 1;
  if (invalid) {
    status.textContent = `${invalid.parentNode.textContent}: ${invalid.validationMessage}`;
    return;
  }
  const ranked = ranking(), winner = ranked[0].name;
  showRanking(ranked);
  form.querySelector("pre").textContent = asYaml(changed);
  status.textContent = !changed.length ? "These are the prices that the rest of this page uses."
    : winner === firstWinner ? `At your prices ${winner} is still the cheapest.`
    : `At your prices ${winner} is the cheapest, and no longer ${firstWinner}.`;
}

form.oninput = update;
form.onreset = () => { setTimeout(update); };
form.onsubmit = event => event.preventDefault();
update();
