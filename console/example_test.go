package console_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/console"
)

func ExampleNew() {
	db, err := streambed.OpenMemory(nil)
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()

	mux := http.NewServeMux()
	mux.Handle("/console/", console.New(db, &console.Options{Title: "shop"}))

	answer := httptest.NewRecorder()
	mux.ServeHTTP(answer, httptest.NewRequest("GET", "/console/groups.json", nil))
	fmt.Print(answer.Body)
	// Output: {"groups":[],"total":0}
}
