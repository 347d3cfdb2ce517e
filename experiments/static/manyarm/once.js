// The server acts on a form once, but a browser shows only the last reply. Dropping the second
// click keeps the first reply, which may hold a secret that is never shown again.
document.addEventListener("submit", (event) => {
  const form = event.target;
  if (event.defaultPrevented || form.getAttribute("method") !== "post") return;
  if (Date.now() - form.dataset.sentAt < 3000) event.preventDefault();
  else form.dataset.sentAt = Date.now();
});
