// Package browser tests the console in headless Chromium. It takes the browser from
// STREAMBED_CHROMIUM, or else from PATH.
package browser
