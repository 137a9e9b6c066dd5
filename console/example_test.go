package console_test

import (
	"crypto/subtle"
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

	request := httptest.NewRequest("GET", "http://localhost/console/groups.json", nil)
	request.RemoteAddr = "127.0.0.1:50000"
	answer := httptest.NewRecorder()
	mux.ServeHTTP(answer, request)
	fmt.Print(answer.Body)
	// Output: {"groups":[],"total":0}
}

// Other machines may look once the program says which requests to allow.
func ExampleOptions_allow() {
	db, err := streambed.OpenMemory(nil)
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()

	handler := console.New(db, &console.Options{Allow: func(r *http.Request) bool {
		return subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer sesame")) == 1
	}})

	for _, token := range []string{"guess", "sesame"} {
		request := httptest.NewRequest("GET", "https://shop.example/metrics", nil)
		request.Header.Set("Authorization", "Bearer "+token)
		answer := httptest.NewRecorder()
		handler.ServeHTTP(answer, request)
		fmt.Println(token, answer.Code)
	}
	// Output:
	// guess 403
	// sesame 200
}
